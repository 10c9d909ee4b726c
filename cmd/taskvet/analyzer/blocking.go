package analyzer

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"
)

var waits = slices.Concat(awaits, []string{
	"task.Join", "task.All", "task.AllTry", "task.Race", "task.Any", "task.Quorum", "task.Hedge", "task.Map", "task.MapTry",
	"task.Scoped", "task.Sleep", "task.Recv", "task.Send", "task.Blocking", "task.Future.Await", "task.Scope.Wait", "task.Scope.Submit",
	"task.Task.Submit", "task/policy.Hedge", "task/taskexec.Run", "task/taskexec.Output",
	"safepoint.Yield", "promise.Await", "promise.Promise.Await", "task/stream.Collect", "task/stream.ForEach", "task/stream.Tee",
	"task/tasksync.Mutex.Lock", "task/tasksync.RWMutex.Lock", "task/tasksync.RWMutex.RLock", "task/tasksync.KeyMutex.Lock", "task/tasksync.Semaphore.Acquire",
	"task/tasksync.Event.Wait", "task/tasksync.Latch.Wait", "task/tasksync.WaitGroup.Wait", "task/tasksync.Cond.Wait",
	"task/tasksync.Queue.Put", "task/tasksync.Queue.Get", "task/tasksync.Flight.Do", "task/tasksync.Lazy.Get", "task/tasksync.Memo.Do",
	"task/tasksync.Batcher.Get",
})

// checkTurn reports what blocks an executor, in a body that is bound to one.
func (c *checker) checkTurn(b body) {
	// The first On is the one nearest to the body.
	on := slices.IndexFunc(b.modifiers, func(m *ast.CallExpr) bool { return c.calls(m, "task.Task.On") })
	if on < 0 || c.calls(b.modifiers[on].Args[0], "executor.Default") {
		return
	}
	for cur, n := range nodes[ast.Node](b.block, false) {
		switch {
		case is[*ast.GoStmt](cur.Parent()):
		case c.calls(n, "time.Sleep"):
			c.report(n, nil, "time.Sleep keeps the executor's turn: use task.Sleep")
		case c.blocksOnChannel(cur):
			c.report(n, nil, "this channel operation keeps the executor's turn while it blocks: use task.Recv, task.Send or task.Blocking")
		case c.calls(n, "sync.Mutex.Lock", "sync.RWMutex.Lock", "sync.RWMutex.RLock") && is[*ast.ExprStmt](cur.Parent()):
			c.checkHeld(cur.Parent())
		case c.calls(n, "sync.Once.Do") && c.waitsIn(cur.Child(n.(*ast.CallExpr).Args[0])):
			c.report(n, nil, "a sync.Once is held across a wait, so a second caller can block the executor for ever: use tasksync.Lazy")
		case c.calls(n, "iter.Pull", "iter.Pull2") && c.waitsIn(cur.Child(n.(*ast.CallExpr).Args[0])):
			c.report(n, nil, "iter.Pull waits on another goroutine, which cannot give up this one's turn: range over it, or use stream.Zip")
		}
	}
}

// waitsIn reports whether the expression at cur is a stream's All, or a function that waits.
func (c *checker) waitsIn(cur cursor) bool {
	if values := slices.Collect(c.valuesOf(c.object(cur.Node()))); len(values) == 1 {
		cur = values[0]
	}
	if fn, ok := c.function(cur); ok {
		_, block := partsOf(fn)
		for _, call := range nodes[*ast.CallExpr](fn.Child(block), false) {
			if c.calls(call, waits...) {
				return true
			}
		}
	}
	return c.calls(cur.Node(), "task/stream.Stream.All")
}

func (c *checker) blocksOnChannel(cur cursor) bool {
	for clause := range cur.Enclosing((*ast.CommClause)(nil)) {
		if comm := clause.Node().(*ast.CommClause).Comm; comm != nil && clause.Child(comm).Contains(cur) {
			return false // it is judged with its select
		}
	}
	switch n := cur.Node().(type) {
	case *ast.UnaryExpr:
		return n.Op == token.ARROW
	case *ast.SendStmt:
		return c.unbuffered(n.Chan)
	case *ast.RangeStmt:
		_, isChannel := c.info.TypeOf(n.X).Underlying().(*types.Chan)
		return isChannel
	case *ast.SelectStmt:
		return !slices.ContainsFunc(n.Body.List, func(clause ast.Stmt) bool {
			comm := clause.(*ast.CommClause).Comm
			send, isSend := comm.(*ast.SendStmt)
			return comm == nil || isSend && !c.unbuffered(send.Chan)
		})
	}
	return false
}

// unbuffered reports whether channel is known to have no buffer. Any other may have room.
func (c *checker) unbuffered(channel ast.Expr) bool {
	v := c.object(channel)
	def, ok := c.defs[v]
	if !ok || slices.ContainsFunc(c.uses[v], isAssigned) {
		return false
	}
	for cur, call := range nodes[*ast.CallExpr](def.Parent(), false) {
		if c.calls(call, "make") && assignedTo(cur) == def.Node() {
			return len(call.Args) == 1
		}
	}
	return false
}

// checkHeld reports a wait between a statement that locks and the first that may unlock.
func (c *checker) checkHeld(lock cursor) {
	for statement, ok := lock.NextSibling(); ok; statement, ok = statement.NextSibling() {
		if is[*ast.DeferStmt](statement) || is[*ast.GoStmt](statement) {
			continue
		}
		if c.callsWithin(statement, "sync.Mutex.Unlock", "sync.RWMutex.Unlock", "sync.RWMutex.RUnlock") {
			return
		}
		for _, call := range nodes[*ast.CallExpr](statement, false) {
			if c.calls(call, waits...) {
				c.report(call, nil, "a sync lock is held across this wait, so a task that wants it can block the executor for ever: use tasksync.Mutex")
				return
			}
		}
	}
}

// checkThread reports a thread that is left locked on a goroutine which others may use.
func (c *checker) checkThread(b body) {
	if !c.ownedBy(b, slices.Concat(awaits, combinators, maps, []string{"task.Scoped"})...) ||
		slices.ContainsFunc(b.modifiers, func(m *ast.CallExpr) bool { return c.calls(m, "task.Task.Abandon") }) ||
		c.callsWithin(b.block, "runtime.UnlockOSThread") {
		return
	}
	for _, call := range nodes[*ast.CallExpr](b.block, false) {
		if c.calls(call, "runtime.LockOSThread") {
			c.report(call, nil, "this body may share its goroutine, and leaves the thread locked: unlock it, or run the body in a scope")
		}
	}
}
