package main

import (
	"cmp"
	"go/ast"
	"go/token"
	"slices"
)

// An editor changes a file's text within its lines. Nodes must be edited from the outside in.
type editor struct {
	file   *token.File
	source []byte
	edits  []edit
}

type edit struct {
	from, to int
	order    int // among those at one offset: what closes, innermost first, and then what opens
	text     string
}

func (e *editor) text(n ast.Node) string {
	return string(e.source[e.file.Offset(n.Pos()):e.file.Offset(n.End())])
}

func (e *editor) replace(from, to token.Pos, text string) {
	e.edits = append(e.edits, edit{e.file.Offset(from), e.file.Offset(to), len(e.edits) + 1, text})
}

func (e *editor) insert(at token.Pos, text string) { e.replace(at, at, text) }

// closeAt is insert for text that belongs to what comes before it.
func (e *editor) closeAt(at token.Pos, text string) {
	e.edits = append(e.edits, edit{e.file.Offset(at), e.file.Offset(at), -len(e.edits) - 1, text})
}

func (e *editor) wrap(n ast.Node, before, after string) {
	e.insert(n.Pos(), before)
	e.closeAt(n.End(), after)
}

// apply keeps the line breaks of what it replaces, after the new text. That must be able to end a line.
func (e *editor) apply() (text []byte) {
	slices.SortFunc(e.edits, func(a, b edit) int { return cmp.Or(a.from-b.from, a.order-b.order) })
	done := 0
	for _, edit := range e.edits {
		text = append(append(text, e.source[done:edit.from]...), edit.text...)
		for _, c := range e.source[edit.from:edit.to] {
			if c == '\n' {
				text = append(text, c)
			}
		}
		done = edit.to
	}
	return append(text, e.source[done:]...)
}
