package analyzer

import (
	"go/ast"
	"go/types"

	"golang.org/x/tools/go/analysis"
)

// checkOuterContext reports a body that has no use for its own context, and waits with
// the one that its own came from. Any other context was chosen on purpose.
func (c *checker) checkOuterContext(b body) (found bool) {
	if !is[*ast.FuncLit](b.fn) || len(c.uses[b.ctx]) > 0 {
		return false
	}
	for cur, id := range nodes[*ast.Ident](b.block, false) {
		v, _ := c.info.Uses[id].(*types.Var)
		if v == nil || !c.isContext(id) || v.Pos() > b.fn.Node().Pos() || !c.isSourceOf(b, v) {
			continue
		}
		call, isReceiver := receiverOf(cur)
		if isReceiver && c.calls(call.Node(), "context.Context.Done", "context.Context.Err") ||
			is[*ast.CallExpr](cur.Parent()) && !c.calls(cur.Parent().Node(), "context.WithoutCancel", "safepoint.Shield", "task.Task.Detach") {
			c.report(id, c.useOwn(b, v), "this body uses the outer %s in place of its own context, so it misses its own cancellation", id.Name)
			return true
		}
	}
	return false
}

func (c *checker) isSourceOf(b body, v *types.Var) bool {
	if b.owner != nil && len(b.owner.Args) > 0 && c.isContext(b.owner.Args[0]) {
		return c.object(b.owner.Args[0]) == v
	}
	return v.Kind() == types.ParamVar
}

// useOwn gives the body's context the name of the outer one or, if the body declares that name
// itself, a new one.
func (c *checker) useOwn(b body, outer *types.Var) []analysis.SuggestedFix {
	var edits []analysis.TextEdit
	name := outer.Name()
	if c.info.Scopes[b.signature].Lookup(name) != nil {
		for name = "own"; mentionsName(b.fn, name); {
			name += "Ctx"
		}
		for _, use := range c.uses[outer] {
			if b.block.Contains(use) {
				edits = append(edits, analysis.TextEdit{Pos: use.Node().Pos(), End: use.Node().End(), NewText: []byte(name)})
			}
		}
	}
	for i, param := range b.signature.Params.List {
		switch {
		case len(param.Names) == 0:
			edits = append(edits, analysis.TextEdit{Pos: param.Pos(), NewText: []byte(name + " ")})
		case i == 0:
			edits = append(edits, analysis.TextEdit{Pos: param.Pos(), End: param.Names[0].End(), NewText: []byte(name)})
		}
		name = "_"
	}
	return []analysis.SuggestedFix{{Message: "Use the body's own context", TextEdits: edits}}
}

func mentionsName(root cursor, name string) bool {
	return has(root, func(_ cursor, id *ast.Ident) bool { return id.Name == name })
}
