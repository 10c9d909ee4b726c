package main

import (
	"go/ast"
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/analysis"
)

// checkOuterContext reports a body that has no use for its own context, and waits with
// the one that its own came from. Any other context was chosen on purpose.
func (c *checker) checkOuterContext(b body) {
	if !is[*ast.FuncLit](b.fn) || len(c.uses[b.ctx]) > 0 {
		return
	}
	for cur, id := range nodes[*ast.Ident](b.block, false) {
		v, _ := c.info.Uses[id].(*types.Var)
		if v == nil || !c.isContext(id) || v.Pos() > b.fn.Node().Pos() || !c.isSourceOf(b, v) {
			continue
		}
		call, isReceiver := receiverOf(cur)
		if isReceiver && c.calls(call.Node(), "context.Context.Done", "context.Context.Err") ||
			is[*ast.CallExpr](cur.Parent()) && !c.calls(cur.Parent().Node(), "context.WithoutCancel", "safepoint.Shield", "task.Task.Detach") {
			c.report(id, shadow(b, id.Name), "this body uses the outer %s in place of its own context, so it misses its own cancellation", id.Name)
			return
		}
	}
}

func (c *checker) isSourceOf(b body, v *types.Var) bool {
	if b.owner != nil && len(b.owner.Args) > 0 && c.isContext(b.owner.Args[0]) {
		return c.object(b.owner.Args[0]) == v
	}
	return v.Kind() == types.ParamVar
}

// shadow gives the body's context the name of the outer one.
func shadow(b body, name string) []analysis.SuggestedFix {
	var edits []analysis.TextEdit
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

// checkKeep reports a body whose result will be cut off when its context ends.
func (c *checker) checkKeep(b body) {
	result := openResult(c.info.TypeOf(b.signature.Results.List[0].Type))
	derived := c.ownedBy(b, slices.Concat(combinators, maps, []string{"task.Task.Start"})...) ||
		slices.ContainsFunc(b.modifiers, func(m *ast.CallExpr) bool { return c.calls(m, "task.Task.Timeout", "task.Task.CancelOn") })
	if !derived || result == "" {
		return
	}
	for _, selector := range nodes[*ast.SelectorExpr](b.block, true) {
		if selector.Sel.Name == "Body" {
			return // it may have been read already
		}
	}
	var tied ast.Node
	for _, use := range c.uses[b.ctx] {
		switch name := c.callee(use.Parent().Node()); {
		case name == "net/http.NewRequestWithContext" || name == "net/http.Request.WithContext" ||
			strings.HasPrefix(name, "database/sql.") && (strings.HasSuffix(name, ".QueryContext") || strings.HasSuffix(name, ".QueryRowContext") || strings.HasSuffix(name, ".BeginTx")):
			tied = use.Parent().Node()
		case !strings.HasPrefix(name, "database/sql."):
			return // whatever has the context may call Keep
		}
	}
	if tied != nil && !c.mentionsHead(b) {
		c.report(tied, nil, "the %s that this body returns is cut off when its context ends: call task.Keep", result[strings.Index(result, "/")+1:])
	}
}

// openResult names the type that needs its context, if t is one or embeds one.
func openResult(t types.Type) string {
	candidates := []types.Type{t}
	if wrapper, ok := t.Underlying().(*types.Struct); ok {
		for field := range wrapper.Fields() {
			if field.Embedded() {
				candidates = append(candidates, field.Type())
			}
		}
	}
	for _, candidate := range candidates {
		switch name := typeName(candidate); name {
		case "net/http.Response", "database/sql.Rows", "database/sql.Row", "database/sql.Tx":
			return name
		}
	}
	return ""
}

// mentionsHead reports whether b may make a HEAD request, which has no body to lose.
func (c *checker) mentionsHead(b body) bool {
	for _, e := range nodes[ast.Expr](b.block, true) {
		if value := c.info.Types[e].Value; value != nil && value.String() == `"HEAD"` {
			return true
		}
	}
	return false
}
