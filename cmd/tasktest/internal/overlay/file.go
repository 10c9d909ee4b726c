package overlay

import (
	"cmp"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"slices"
	"strings"
)

// A file is Go source that is being changed. No change adds a line, so positions in stack traces stay true.
type file struct {
	source string
	syntax *ast.File
	edits  []edit
	tail   string
}

type edit struct {
	from, to int
	text     string
}

// A patch changes a file. It fails if the file is not as it expects.
type patch func(*file) error

// The names under which a changed file imports what the changes use.
const (
	runtimeName = "tasktestRuntime"
	sysName     = "tasktestSys"
	unsafeName  = "tasktestUnsafe"
)

// rewrite returns the patched source, or nil if the patches have changed nothing.
func rewrite(name string, source []byte, patches ...patch) ([]byte, error) {
	// This parser may be older than the source. It recovers from what it does not know, and the compiler
	// reports what is really wrong.
	syntax, _ := parser.ParseFile(token.NewFileSet(), name, source, parser.AllErrors)
	f := &file{source: string(source), syntax: syntax}
	for _, apply := range patches {
		if err := apply(f); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	if f.edits == nil && f.tail == "" {
		return nil, nil
	}
	f.addImport(runtimeName, "runtime")
	f.addImport(sysName, "internal/runtime/sys")
	f.addImport(unsafeName, "unsafe")

	slices.SortStableFunc(f.edits, func(a, b edit) int { return cmp.Compare(a.from, b.from) })
	var text []byte
	done := 0
	for _, e := range f.edits {
		text, done = append(append(text, source[done:e.from]...), e.text...), e.to
	}
	return append(append(text, source[done:]...), f.tail...), nil
}

func (f *file) addImport(name, path string) {
	uses := func(e edit) bool { return strings.Contains(e.text, name+".") }
	if slices.ContainsFunc(f.edits, uses) || uses(edit{text: f.tail}) {
		f.insert(f.syntax.Name.End(), fmt.Sprintf("; import %s %q", name, path))
	}
}

func (f *file) offset(at token.Pos) int { return int(at - f.syntax.FileStart) }

func (f *file) text(n ast.Node) string { return f.source[f.offset(n.Pos()):f.offset(n.End())] }

func (f *file) insert(at token.Pos, text string) {
	f.edits = append(f.edits, edit{f.offset(at), f.offset(at), text})
}

func (f *file) functions() (all []*ast.FuncDecl) {
	for _, decl := range f.syntax.Decls {
		if fn, ok := decl.(*ast.FuncDecl); ok {
			all = append(all, fn)
		}
	}
	return all
}

// nameOf returns a name such as "gopark" or "Mutex.Lock".
func (f *file) nameOf(fn *ast.FuncDecl) string {
	if fn.Recv == nil {
		return fn.Name.Name
	}
	return strings.TrimPrefix(f.text(fn.Recv.List[0].Type), "*") + "." + fn.Name.Name
}

func (f *file) body(function string) (*ast.BlockStmt, error) {
	for _, fn := range f.functions() {
		if f.nameOf(fn) == function && fn.Body != nil {
			return fn.Body, nil
		}
	}
	return nil, errors.New("there is no function " + function)
}

// first makes code the first statement of a function.
func first(function, code string) patch {
	return func(f *file) error {
		body, err := f.body(function)
		if err == nil {
			f.insert(body.Lbrace+1, " "+code+";")
		}
		return err
	}
}

// replace replaces each instance of old in a function, or in the whole file if function is empty.
func replace(function, old, code string) patch {
	return func(f *file) error {
		from, to := 0, len(f.source)
		if function != "" {
			body, err := f.body(function)
			if err != nil {
				return err
			}
			from, to = f.offset(body.Pos()), f.offset(body.End())
		}
		if !strings.Contains(f.source[from:to], old) {
			return fmt.Errorf("there is no %q in %s", old, cmp.Or(function, "the file"))
		}
		for {
			i := strings.Index(f.source[from:to], old)
			if i < 0 {
				return nil
			}
			f.edits = append(f.edits, edit{from + i, from + i + len(old), code})
			from += i + len(old)
		}
	}
}

// pointsInMethods begins each exported method of an exported type with a point.
func pointsInMethods(prefix string) patch {
	return func(f *file) error {
		for _, fn := range f.functions() {
			if fn.Recv != nil && fn.Name.IsExported() && token.IsExported(f.nameOf(fn)) {
				f.insert(fn.Body.Lbrace+1, " "+point(prefix+fn.Name.Name)+";")
			}
		}
		return nil
	}
}
