package main

import (
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/ast/inspector"
	"golang.org/x/tools/go/types/typeutil"
)

// nameOf returns a name such as "time.Sleep" or "sync.Mutex.Lock", or is empty.
func nameOf(obj types.Object) string {
	fn, ok := obj.(*types.Func)
	if !ok || fn.Pkg() == nil {
		return ""
	}
	if recv := fn.Signature().Recv(); recv != nil {
		return typeName(recv.Type()) + "." + fn.Name()
	}
	return fn.Pkg().Path() + "." + fn.Name()
}

// typeName names t, or what it points to.
func typeName(t types.Type) string {
	if pointer, ok := types.Unalias(t).(*types.Pointer); ok {
		t = pointer.Elem()
	}
	if named, ok := types.Unalias(t).(*types.Named); ok && named.Obj().Pkg() != nil {
		return named.Obj().Pkg().Path() + "." + named.Obj().Name()
	}
	return ""
}

func (r *rewriter) visitCall(cur inspector.Cursor, call *ast.CallExpr) {
	callee := typeutil.Callee(r.info, call)
	_, isDeferred := cur.Parent().Node().(*ast.DeferStmt)
	_, isStarted := cur.Parent().Node().(*ast.GoStmt)
	if builtin, ok := callee.(*types.Builtin); ok {
		r.visitBuiltin(builtin.Name(), call)
		return
	}
	if len(call.Args) == 1 {
		if _, several := r.info.TypeOf(call.Args[0]).(*types.Tuple); several {
			return
		}
	}
	switch name := nameOf(callee); {
	case name == "time.After", name == "time.NewTimer", name == "time.Timer.Reset":
		r.call(call.Args[len(call.Args)-1], "Timer")
	case name == "time.NewTicker", name == "time.Tick":
		r.call(call.Args[0], "Ticker")
	case name == "time.AfterFunc":
		r.call(call.Args[0], "Timer")
		r.call(call.Args[1], "Later")
	case name == "context.AfterFunc":
		r.call(call.Args[1], "Later")
	case isStarted:
	case isDeferred && r.opOf(name, call) != "":
		r.closeAt(call.End(), fmt.Sprintf("; defer %s.Here(%q)", point, r.opOf(name, call)))
	case isDeferred:
	case strings.HasPrefix(name, "context.WithTimeout"), strings.HasPrefix(name, "context.WithDeadline"):
		r.call(call, "Deadline")
	case name == "sync.OnceFunc", name == "sync.OnceValue", name == "sync.OnceValues":
		r.call(call, callee.Name())
	case r.opOf(name, call) != "":
		r.pointBefore(call, r.opOf(name, call))
	}
}

func (r *rewriter) visitBuiltin(name string, call *ast.CallExpr) {
	switch {
	case name == "close" && types.IsInterface(r.info.TypeOf(call.Args[0])): // a type parameter, which may have no one element type
		r.call(call.Args[0], `At("close", `)
	case name == "close":
		r.replace(call.Fun.Pos(), call.Fun.End(), " "+point+".Close")
	case name == "len" && isChannel(r.info.TypeOf(call.Args[0])):
		r.call(call.Args[0], `At("len", `)
	}
}

// opOf names a call that never blocks, and that another goroutine can notice or affect. It is empty for any other.
func (r *rewriter) opOf(name string, call *ast.CallExpr) string {
	switch t := typeName(r.info.TypeOf(call.Fun)); {
	case strings.HasPrefix(name, "sync/atomic."):
		return "atomic " + name[strings.LastIndex(name, ".")+1:]
	case strings.HasPrefix(name, "sync.Map."), name == "time.Timer.Stop", name == "context.Context.Err":
		return name[strings.Index(name, ".")+1:]
	case name == "context.Cause":
		return name
	case (t == "context.CancelFunc" || t == "context.CancelCauseFunc") && !r.info.Types[call.Fun].IsType():
		return "cancel"
	}
	return ""
}

// pointBefore puts the point after the last operand that may have points of its own.
func (r *rewriter) pointBefore(call *ast.CallExpr, op string) {
	at := fmt.Sprintf("At(%q, ", op)
	for _, arg := range slices.Backward(call.Args) {
		if hasCall(arg) && r.keepsItsType(arg) {
			r.call(arg, at)
			return
		}
	}
	selector, _ := ast.Unparen(call.Fun).(*ast.SelectorExpr)
	switch selection := r.info.Selections[selector]; {
	case selection != nil && selection.Kind() == types.MethodVal:
		r.call(selector.X, at+r.addressOf(selector.X))
	case op == "cancel":
		r.call(call.Fun, at)
	case r.keepsItsType(call.Args[0]):
		r.call(call.Args[0], at)
	}
}

func hasCall(e ast.Expr) bool {
	for n := range ast.Preorder(e) {
		if _, isCall := n.(*ast.CallExpr); isCall {
			return true
		}
		if unary, ok := n.(*ast.UnaryExpr); ok && unary.Op == token.ARROW {
			return true
		}
	}
	return false
}

// addressOf returns "&" if a receiver has to be passed by its address.
func (r *rewriter) addressOf(receiver ast.Expr) string {
	switch r.info.TypeOf(receiver).Underlying().(type) {
	case *types.Pointer, *types.Interface:
		return ""
	}
	if r.info.Types[receiver].Addressable() {
		return "&"
	}
	return ""
}

var (
	syncTypes = []string{"sync.Mutex", "sync.RWMutex", "sync.WaitGroup", "sync.Cond", "sync.Once"}
	lockers   = map[string]string{"Lock": "Locker", "Unlock": "Unlocker", "RLock": "RLocker", "RUnlock": "RUnlocker", "Signal": "Signaller", "Broadcast": "Broadcaster"}
)

// visitSelector serves calls and method values alike.
func (r *rewriter) visitSelector(s *ast.SelectorExpr) {
	name, selection := nameOf(r.info.Uses[s.Sel]), r.info.Selections[s]
	if name == "time.Sleep" || name == "runtime.Gosched" {
		r.tail += "var _ = " + r.text(s) + "\n"
		r.replace(s.X.Pos(), s.X.End(), point)
		return
	}
	if selection == nil || selection.Kind() == types.FieldVal {
		return
	}
	method := selection.Obj().(*types.Func)
	receiver := method.Signature().Recv().Type()
	isSync := slices.Contains(syncTypes, typeName(receiver)) && method.Name() != "RLocker"
	isLocker := lockers[method.Name()] != "" && method.Signature().Params().Len()+method.Signature().Results().Len() == 0
	switch {
	case !isSync && (!isLocker || !types.IsInterface(receiver)):
	case selection.Kind() == types.MethodExpr:
		r.leaveAlone(s, "a method expression")
	case isSync && r.convert(s, selection, strings.TrimPrefix(typeName(receiver), "sync.")):
	case isLocker:
		r.call(s.X, lockers[method.Name()]+"("+r.addressOf(s.X))
	default:
		r.leaveAlone(s, "a method of package sync that is embedded under a name which is not exported")
	}
}

// convert gives a receiver package point's type of that name. It reports false if the receiver embeds
// sync's, and the way to that cannot be spelled here.
func (r *rewriter) convert(s *ast.SelectorExpr, selection *types.Selection, name string) bool {
	t, path := selection.Recv(), ""
	for _, i := range selection.Index()[:len(selection.Index())-1] {
		if pointer, ok := t.Underlying().(*types.Pointer); ok {
			t = pointer.Elem()
		}
		field := t.Underlying().(*types.Struct).Field(i)
		if !field.Exported() && field.Pkg().Path() != r.pkg.PkgPath {
			return false
		}
		t, path = field.Type(), path+"."+field.Name()
	}
	address := "&"
	if _, ok := t.Underlying().(*types.Pointer); ok {
		address = ""
	}
	r.wrap(s.X, fmt.Sprintf(" (*%s.%s)(%s", point, name, address), path+")")
	return true
}
