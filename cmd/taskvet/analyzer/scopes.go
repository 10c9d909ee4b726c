package analyzer

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/cfg"
)

// checkWaited reports a NewScope that is never waited for, or a return that skips the Wait.
func (c *checker) checkWaited(made cursor) {
	v := c.declaredBy(made)
	if dropped(made) || v != nil && !slices.ContainsFunc(c.uses[v], c.mayWait) {
		c.report(made.Node(), nil, "this scope is never waited for, so its tasks may be cut off unreported: call Wait")
		return
	}
	waitsFor := func(use cursor) bool {
		selector, ok := use.Parent().Node().(*ast.SelectorExpr)
		return ok && selector.Sel.Name == "Wait"
	}
	if !slices.ContainsFunc(c.uses[v], waitsFor) {
		return // that is left to whoever gets the scope
	}
	fn := enclosingFunc(made)
	_, block := partsOf(fn)
	// A deferred Wait, or one in a function literal, counts from the statement that it is in.
	discharges := func(n ast.Node) bool {
		_, isReturn := n.(*ast.ReturnStmt)
		return slices.ContainsFunc(c.uses[v], func(use cursor) bool { return encloses(n, use.Node()) && (isReturn || waitsFor(use)) })
	}
	seen := map[*cfg.Block]bool{}
	var walk func(b *cfg.Block, from int)
	walk = func(b *cfg.Block, from int) {
		if slices.ContainsFunc(b.Nodes[from:], discharges) {
			return
		}
		if ret := b.Return(); ret != nil {
			c.report(ret, nil, "this return skips %s.Wait, so the scope's tasks may be cut off unreported", v.Name())
		}
		for _, next := range b.Succs {
			if !seen[next] {
				seen[next] = true
				walk(next, 0)
			}
		}
	}
	for _, b := range cfg.New(block, c.mayReturn).Blocks {
		if i := slices.IndexFunc(b.Nodes, func(n ast.Node) bool { return encloses(n, made.Node()) }); i >= 0 {
			walk(b, i+1)
		}
	}
}

func encloses(outer, inner ast.Node) bool {
	return outer.Pos() <= inner.Pos() && inner.End() <= outer.End()
}

func (c *checker) mayReturn(call *ast.CallExpr) bool {
	short := c.shortName(call)
	return !slices.ContainsFunc([]string{"panic", "Panic", "Fatal", "Exit", "Goexit", "FailNow", "Skip"}, func(end string) bool { return strings.HasPrefix(short, end) })
}

func (c *checker) mayWait(use cursor) bool {
	if call, ok := receiverOf(use); ok {
		return c.calls(call.Node(), "task.Scope.Wait")
	}
	return !c.calls(use.Parent().Node(), starts...)
}

var adds = slices.Concat(starts, []string{"task.Scope.Go", "task.Scope.Submit", "task.Scope.TrySubmit"})

// checkDefers reports a defer in the body of Scoped that closes what a member uses. A body that does
// more after adding its members may have waited for them, or be closing in order to stop them.
func (c *checker) checkDefers(b body) {
	if !c.ownedBy(b, "task.Scoped") {
		return
	}
	var members []cursor
	for cur, call := range nodes[*ast.CallExpr](b.block, true) {
		if c.calls(call, adds...) {
			members = append(members, cur)
		}
	}
	for statement, ok := b.block.LastChild(); ok && !slices.ContainsFunc(members, statement.Contains); statement, ok = statement.PrevSibling() {
		if has(statement, c.mayBlock) {
			return
		}
	}
	for _, deferred := range nodes[*ast.DeferStmt](b.block, false) {
		for _, use := range c.uses[c.closedBy(deferred.Call)] {
			_, isChannel := c.info.TypeOf(use.Node().(ast.Expr)).Underlying().(*types.Chan)
			inMember := slices.ContainsFunc(members, func(m cursor) bool { return m.Contains(use) && m.Contains(enclosingFunc(use)) })
			if send, _ := use.Parent().Node().(*ast.SendStmt); inMember && (!isChannel || send != nil && send.Chan == use.Node()) {
				c.report(deferred, nil, "this runs when the body returns, while the scope's tasks still use %s: use task.Defer, or defer outside Scoped", use.Node())
			}
		}
	}
}

func (c *checker) mayBlock(cur cursor, n ast.Node) bool {
	if isDeferred(cur) {
		return false
	}
	switch n := n.(type) {
	case *ast.CallExpr:
		name := c.callee(n)
		return !strings.HasSuffix(name, ".Err") && !strings.HasPrefix(name, "log") && !strings.HasPrefix(name, "errors.") && name != "fmt.Errorf"
	case *ast.UnaryExpr:
		return n.Op == token.ARROW
	case *ast.RangeStmt, *ast.SendStmt:
		return true
	}
	return false
}

// closedBy returns the variable that call puts out of use, or nil.
func (c *checker) closedBy(call *ast.CallExpr) types.Object {
	if c.calls(call, "close", "os.Remove", "os.RemoveAll") {
		return c.object(call.Args[0])
	}
	selector, ok := call.Fun.(*ast.SelectorExpr)
	if !ok || !slices.Contains([]string{"Close", "Rollback", "Release"}, selector.Sel.Name) || strings.HasPrefix(c.callee(call), "task/") {
		return nil // cotask's queues can be read after Close
	}
	if v, ok := c.object(selector.X).(*types.Var); ok {
		return v
	}
	return nil
}
