package analyzer

import (
	"go/ast"
	"go/types"
	"slices"
)

// A fate is what becomes of a response. It is found by following each expression that holds
// the response: its task, a future, a Try, a slice of those, the response itself and its body.
type fate struct {
	*checker
	seen map[cursor]bool

	runs     bool     // the request is sent; checkOwners reports a task that never runs
	reads    []cursor // of its fields
	checked  []cursor // by taskhttp.CheckStatus, which closes only a failure
	returned []cursor // as a first result
	handed   []cursor // to Close, or to anything that is not understood and so may close it
}

var (
	// yielding are the methods whose result holds the value that their receiver holds.
	yielding = slices.Concat(owningCalls, []string{
		"task.Task.Value", "task.Task.Result", "task.Future.Await", "task.Future.AwaitTry", "task.Future.Result",
		"trycontainer.Try.Get", "trycontainer.Try.Raise", "trycontainer.Try.ValueOr",
	})

	// looking are the calls that neither close a response nor give it to anyone.
	looking = []string{
		"len", "task.Future.Cancel", "task.Future.Done", "trycontainer.Try.Err", "trycontainer.Try.Panicked", "trycontainer.Try.Unwound",
		"net/http.Response.Cookies", "net/http.Response.Location", "io.Reader.Read",
	}

	// readers are the packages that never close what they read. Others may, as net/http does with a request's body.
	readers = []string{"io.", "io/ioutil.", "bufio.", "bytes.", "encoding/", "compress/"}
)

func (c *checker) fateOf(made cursor) *fate {
	f := &fate{checker: c, seen: map[cursor]bool{}, runs: lazyKind(c.info.TypeOf(made.Node().(ast.Expr))) == ""}
	f.visit(made)
	return f
}

// visit records what is done with the expression at cur, which holds the response.
func (f *fate) visit(cur cursor) {
	if f.seen[cur] {
		return
	}
	f.seen[cur] = true
	f.runs = f.runs || f.ownerOf(cur) != nil
	switch parent := cur.Parent().Node().(type) {
	case *ast.ExprStmt, *ast.GoStmt, *ast.DeferStmt, *ast.BinaryExpr:
	case *ast.ParenExpr, *ast.SliceExpr:
		f.visit(cur.Parent())
	case *ast.IndexExpr:
		f.visitParentIf(cur, parent.X == cur.Node())
	case *ast.SelectorExpr:
		f.visitSelector(cur, parent)
	case *ast.CallExpr:
		f.visitArgument(cur, parent)
	case *ast.AssignStmt, *ast.ValueSpec:
		if !isAssigned(cur) {
			f.visitVariable(cur, assignedTo(cur))
		}
	case *ast.RangeStmt:
		element := parent.Value
		if _, isIterator := f.info.TypeOf(parent.X).Underlying().(*types.Signature); isIterator {
			element = parent.Key
		}
		if element != nil {
			f.visitVariable(cur, element)
		}
	case *ast.CompositeLit:
		_, isSlice := f.info.TypeOf(parent).Underlying().(*types.Slice)
		f.visitParentIf(cur, isSlice)
	case *ast.ReturnStmt:
		if parent.Results[0] == cur.Node() {
			f.returned = append(f.returned, cur)
		} else {
			f.handed = append(f.handed, cur)
		}
	default:
		f.handed = append(f.handed, cur)
	}
}

func (f *fate) visitParentIf(cur cursor, understood bool) {
	if understood {
		f.visit(cur.Parent())
	} else {
		f.handed = append(f.handed, cur)
	}
}

func (f *fate) visitSelector(cur cursor, selector *ast.SelectorExpr) {
	_, isField := f.object(selector.Sel).(*types.Var)
	call, isCall := receiverOf(cur)
	switch name := f.callee(call.Node()); {
	case isField && typeName(f.info.TypeOf(selector.X)) == "net/http.Response" && !isAssigned(cur.Parent()):
		f.reads = append(f.reads, cur)
		if selector.Sel.Name == "Body" {
			f.visit(cur.Parent())
		}
	case isCall && slices.Contains(looking, name):
	case isCall && slices.Contains(yielding, name),
		// The function of Finally sees the response, and that of OnDiscard never sees one that is delivered.
		isCall && lazyKind(f.info.TypeOf(selector.X)) == taskType && f.isModifier(call.Node().(*ast.CallExpr)) && name != "task.Task.Finally":
		f.visit(call)
	default:
		f.handed = append(f.handed, cur)
	}
}

func (f *fate) visitArgument(cur cursor, call *ast.CallExpr) {
	switch name := f.callee(call); {
	case name == "task.Join", slices.Contains(looking, name):
	case name == "append", slices.Contains(combinators, name):
		f.visit(cur.Parent())
	case name == "task/taskhttp.CheckStatus":
		f.checked = append(f.checked, cur)
	case !f.callsPrefix(call, readers...):
		f.handed = append(f.handed, cur)
	}
}

// visitVariable follows the response from cur into target, if that is a local variable or an element of one.
func (f *fate) visitVariable(cur cursor, target ast.Node) {
	if element, ok := target.(*ast.IndexExpr); ok && f.madeHere(element.X) {
		target = element.X
	}
	if isBlank(target) {
		return
	}
	v, ok := f.object(target).(*types.Var)
	def, declared := f.defs[v]
	if !ok || !declared || v.Kind() != types.LocalVar {
		f.handed = append(f.handed, cur)
		return
	}
	replaces := target == assignedTo(cur) && runsOnceAfter(cur, def)
	for _, use := range f.uses[v] {
		// Such a use is of an earlier response, unless it takes the variable's address.
		earlier := replaces && use.Node().Pos() < cur.Node().Pos() && runsOnceAfter(use, def)
		if !earlier || is[*ast.UnaryExpr](use.Parent()) {
			f.visit(use)
		}
	}
}

// madeHere reports whether e is a variable that only make has set, so that nobody else has its elements yet.
func (f *fate) madeHere(e ast.Expr) bool {
	values := slices.Collect(f.valuesOf(f.object(e)))
	return len(values) == 1 && f.calls(values[0].Node(), "make")
}
