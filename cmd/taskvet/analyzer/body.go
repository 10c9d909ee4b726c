package analyzer

import (
	"cmp"
	"go/ast"
	"go/types"
	"slices"
)

var (
	maps       = []string{"task.Map", "task.MapTry", "task/stream.Map", "task/stream.MapUnordered"}
	bodyTakers = slices.Concat(maps, []string{
		"task.New", "task.NewVoid", "task.Scoped", "task.Defer", "task.Undo", "task.Scope.Go", "task.Scope.Submit", "task.Scope.TrySubmit",
		"task/stream.Generate", "task/stream.FlatMap", "task/tasksync.Flight.Do", "task/tasksync.Lazy.Get", "task/tasksync.Memo.Do",
		"task/tasksync.NewBatcher", "task/service.Every", "task/remote.Define",
	})
)

// A body is a function that cotask runs, with what can be seen of how it is run.
type body struct {
	fn, block cursor
	signature *ast.FuncType
	ctx       types.Object // its own; nil if it has no name
	modifiers []*ast.CallExpr
	owner     *ast.CallExpr // what runs it; nil if that is out of sight
}

// bodyOf returns the body that call is given, if it is a literal or is declared in this package.
func (c *checker) bodyOf(cur cursor, call *ast.CallExpr) (b body, found bool) {
	if !c.calls(call, bodyTakers...) {
		return b, false
	}
	for _, arg := range call.Args {
		fn, ok := c.function(cur.Child(arg))
		if !ok {
			continue
		}
		if b, ok := c.asBody(fn); ok {
			b.owner = call
			if c.calls(call, constructors...) {
				b.modifiers, b.owner = c.follow(cur, 0)
			}
			return b, true
		}
	}
	return b, false
}

// asBody returns the parts of fn, if its first parameter is a context.
func (c *checker) asBody(fn cursor) (b body, ok bool) {
	signature, block := partsOf(fn)
	params := signature.Params.List
	if len(params) == 0 || !c.isContext(params[0].Type) {
		return b, false
	}
	b = body{fn: fn, block: fn.Child(block), signature: signature}
	if len(params[0].Names) > 0 {
		b.ctx = c.object(params[0].Names[0])
	}
	return b, true
}

func (c *checker) isContext(e ast.Expr) bool { return typeName(c.info.TypeOf(e)) == "context.Context" }

// follow finds a new task's modifiers and owner, through a variable, a slice, or the callers of a
// function that returns it.
func (c *checker) follow(made cursor, depth int) (modifiers []*ast.CallExpr, owner *ast.CallExpr) {
	end, modifiers := c.modified(made)
	ends, v := []cursor{end}, c.declaredBy(end)
	if c.calls(end.Parent().Node(), "append") {
		v = c.object(assignedTo(end.Parent()))
	} else if slices.ContainsFunc(c.uses[v], isAssigned) {
		return modifiers, nil
	}
	for _, use := range c.uses[v] {
		end, more := c.modified(use)
		ends, modifiers = append(ends, end), append(modifiers, more...)
	}
	for _, end := range ends {
		owner = cmp.Or(owner, c.ownerOf(end))
		if !is[*ast.ReturnStmt](end.Parent()) || depth == maxHelpers {
			continue
		}
		for _, call := range c.callsOf(enclosingFunc(end)) {
			more, further := c.follow(call, depth+1)
			modifiers, owner = append(modifiers, more...), cmp.Or(owner, further)
		}
	}
	return modifiers, owner
}

// maxHelpers is how many functions a task is followed out of.
const maxHelpers = 3

// ownedBy reports whether b's owner is in sight, and is one of the names.
func (c *checker) ownedBy(b body, names ...string) bool {
	return b.owner != nil && c.calls(b.owner, names...)
}
