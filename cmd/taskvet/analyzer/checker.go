package analyzer

import (
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"iter"
	"slices"
	"strings"

	"golang.org/x/tools/go/analysis"
	"golang.org/x/tools/go/analysis/passes/inspect"
	"golang.org/x/tools/go/ast/inspector"
	"golang.org/x/tools/go/types/typeutil"
)

const module = "github.com/cotask/cotask/"

type cursor = inspector.Cursor

// A checker has what the checks need to know of one package.
type checker struct {
	pass      *analysis.Pass
	info      *types.Info
	root      cursor
	defs      map[types.Object]cursor
	uses      map[types.Object][]cursor // in source order
	reported  map[finding]bool
	known     map[question]bool
	ignoredAt map[token.Position]bool // by file and line
}

type finding struct {
	at     token.Pos
	format string
}

func newChecker(pass *analysis.Pass) *checker {
	c := &checker{
		pass: pass, info: pass.TypesInfo, root: pass.ResultOf[inspect.Analyzer].(*inspector.Inspector).Root(),
		defs: map[types.Object]cursor{}, uses: map[types.Object][]cursor{},
		reported: map[finding]bool{}, known: map[question]bool{}, ignoredAt: map[token.Position]bool{},
	}
	for cur, id := range nodes[*ast.Ident](c.root, true) {
		if obj := c.info.Defs[id]; obj != nil {
			c.defs[obj] = cur
		} else if obj := c.info.Uses[id]; obj != nil {
			if fn, ok := obj.(*types.Func); ok {
				obj = fn.Origin()
			}
			c.uses[obj] = append(c.uses[obj], cur)
		}
	}
	for _, file := range pass.Files {
		for _, group := range file.Comments {
			for _, comment := range group.List {
				if strings.HasPrefix(comment.Text, "//taskvet:ignore") {
					c.ignoredAt[c.line(comment)] = true
				}
			}
		}
	}
	return c
}

func (c *checker) line(n ast.Node) token.Position {
	at := c.pass.Fset.Position(n.Pos())
	return token.Position{Filename: at.Filename, Line: at.Line}
}

func (c *checker) report(n ast.Node, fixes []analysis.SuggestedFix, format string, args ...any) {
	if f := (finding{n.Pos(), format}); !c.reported[f] && !c.ignoredAt[c.line(n)] {
		c.reported[f] = true // a named function may be the body of several tasks
		c.pass.Report(analysis.Diagnostic{Pos: n.Pos(), End: n.End(), Message: fmt.Sprintf(format, args...), SuggestedFixes: fixes})
	}
}

// nodes yields those of type N from root down. Unless deep, it keeps out of function
// literals, which may run anywhere.
func nodes[N ast.Node](root cursor, deep bool) iter.Seq2[cursor, N] {
	return func(yield func(cursor, N) bool) {
		more := true
		root.Inspect(nil, func(cur cursor) bool {
			if n, ok := cur.Node().(N); ok && more {
				more = yield(cur, n)
			}
			return more && (deep || !is[*ast.FuncLit](cur))
		})
	}
}

// has reports whether found holds for any node of type N from root down, in function literals too.
func has[N ast.Node](root cursor, found func(cursor, N) bool) bool {
	for cur, n := range nodes[N](root, true) {
		if found(cur, n) {
			return true
		}
	}
	return false
}

func is[N ast.Node](cur cursor) bool {
	_, ok := cur.Node().(N)
	return ok
}

// callee names what n calls, as in "time.Sleep" or "task.Task.Await", or is empty.
// cotask's own packages are named from the module's root.
func (c *checker) callee(n ast.Node) string {
	call, ok := n.(*ast.CallExpr)
	if !ok {
		return ""
	}
	switch fn := typeutil.Callee(c.info, call).(type) {
	case *types.Builtin:
		return fn.Name()
	case *types.Func:
		if recv := fn.Signature().Recv(); recv != nil {
			return typeName(recv.Type()) + "." + fn.Name()
		}
		return qualified(fn)
	}
	return ""
}

func (c *checker) calls(n ast.Node, names ...string) bool { return slices.Contains(names, c.callee(n)) }

// callsPrefix reports whether the name of what n calls starts with one of the prefixes.
func (c *checker) callsPrefix(n ast.Node, prefixes ...string) bool {
	name := c.callee(n)
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// shortName returns the name of the function or method that n calls, without its package or type.
func (c *checker) shortName(n ast.Node) string {
	name := c.callee(n)
	return name[strings.LastIndex(name, ".")+1:]
}

// callsWithin reports whether anything from root down calls one of the names.
func (c *checker) callsWithin(root cursor, names ...string) bool {
	return has(root, func(_ cursor, call *ast.CallExpr) bool { return c.calls(call, names...) })
}

// mentions reports whether anything from root down names obj.
func (c *checker) mentions(root cursor, obj types.Object) bool {
	return slices.ContainsFunc(c.uses[obj], root.Contains)
}

// cursorOf returns the cursor of n, which is at or below root.
func cursorOf(root cursor, n ast.Node) cursor {
	cur, _ := root.FindNode(n)
	return cur
}

// valuesOf yields what is assigned to v, in source order. For one of several results that is the call.
func (c *checker) valuesOf(v types.Object) iter.Seq[cursor] {
	return func(yield func(cursor) bool) {
		names := c.uses[v]
		if def, ok := c.defs[v]; ok {
			names = append([]cursor{def}, names...)
		}
		for _, name := range names {
			var values []ast.Expr
			switch parent := name.Parent().Node().(type) {
			case *ast.AssignStmt:
				if isAssigned(name) {
					values = parent.Rhs
				}
			case *ast.ValueSpec:
				if slices.Contains(parent.Names, name.Node().(*ast.Ident)) {
					values = parent.Values
				}
			}
			if len(values) > 0 && !yield(assignedValue(name, values)) {
				return
			}
		}
	}
}

// assignedValue returns the one of values, the right side of an assignment, that goes to target.
func assignedValue(target cursor, values []ast.Expr) cursor {
	_, i := target.ParentEdge()
	return target.Parent().Child(values[min(i, len(values)-1)])
}

// typeName names t, or what it points to.
func typeName(t types.Type) string {
	if pointer, ok := types.Unalias(t).(*types.Pointer); ok {
		t = pointer.Elem()
	}
	if named, ok := types.Unalias(t).(*types.Named); ok {
		return qualified(named.Obj())
	}
	return ""
}

func qualified(obj types.Object) string {
	if obj.Pkg() == nil {
		return obj.Name()
	}
	return strings.TrimPrefix(obj.Pkg().Path(), module) + "." + obj.Name()
}

// object returns what n names, if it is an identifier.
func (c *checker) object(n ast.Node) types.Object {
	if id, ok := n.(*ast.Ident); ok {
		return c.info.ObjectOf(id)
	}
	return nil
}

// function returns the literal, or the declaration in this package, that the expression at cur
// stands for: by name, as a method value or an instance, or by a variable that is set once.
func (c *checker) function(cur cursor) (cursor, bool) {
	switch e := cur.Node().(type) {
	case *ast.FuncLit:
		return cur, true
	case *ast.ParenExpr:
		return c.function(cur.Child(e.X))
	case *ast.IndexExpr:
		return c.function(cur.Child(e.X))
	case *ast.IndexListExpr:
		return c.function(cur.Child(e.X))
	case *ast.SelectorExpr:
		return c.function(cur.Child(e.Sel))
	}
	switch obj := c.object(cur.Node()).(type) {
	case *types.Func:
		return c.declaration(obj.Origin())
	case *types.Var:
		if values := slices.Collect(c.valuesOf(obj)); len(values) == 1 && obj.Kind() == types.LocalVar {
			return values[0], is[*ast.FuncLit](values[0])
		}
	}
	return cur, false
}

// receiverOf returns the call of which cur is the receiver.
func receiverOf(cur cursor) (cursor, bool) {
	if selector, ok := cur.Parent().Node().(*ast.SelectorExpr); ok {
		call, ok := cur.Parent().Parent().Node().(*ast.CallExpr)
		return cur.Parent().Parent(), ok && call.Fun == selector
	}
	return cur, false
}

// assignedTo returns the expression on the left of cur, in an assignment or declaration.
func assignedTo(cur cursor) ast.Node {
	_, i := cur.ParentEdge()
	switch parent := cur.Parent().Node().(type) {
	case *ast.AssignStmt:
		if i < len(parent.Rhs) && parent.Rhs[i] == cur.Node() {
			return parent.Lhs[i]
		}
	case *ast.ValueSpec:
		if i < len(parent.Values) && parent.Values[i] == cur.Node() {
			return parent.Names[i]
		}
	}
	return nil
}

// declaredBy returns the local variable that is declared with cur as its value.
func (c *checker) declaredBy(cur cursor) types.Object {
	id, _ := assignedTo(cur).(*ast.Ident)
	if v, ok := c.info.Defs[id].(*types.Var); ok && v.Kind() == types.LocalVar && v.Name() != "_" {
		return v
	}
	return nil
}

// dropped reports whether cur is a statement of its own, or is assigned to the blank identifier.
func dropped(cur cursor) bool {
	return is[*ast.ExprStmt](cur.Parent()) || isBlank(assignedTo(cur))
}

func isBlank(n ast.Node) bool {
	id, ok := n.(*ast.Ident)
	return ok && id.Name == "_"
}

func isDeferred(cur cursor) bool {
	for range cur.Enclosing((*ast.DeferStmt)(nil)) {
		return true
	}
	return false
}

// enclosingFunc returns the innermost function around cur.
func enclosingFunc(cur cursor) cursor {
	for fn := range cur.Enclosing((*ast.FuncLit)(nil), (*ast.FuncDecl)(nil)) {
		return fn
	}
	return cur
}

// callsOf returns the calls in this package of fn, if that is a declaration.
func (c *checker) callsOf(fn cursor) (calls []cursor) {
	decl, ok := fn.Node().(*ast.FuncDecl)
	if !ok {
		return nil
	}
	for _, use := range c.uses[c.object(decl.Name)] {
		for call := range use.Enclosing((*ast.CallExpr)(nil)) {
			if call.Child(call.Node().(*ast.CallExpr).Fun).Contains(use) {
				calls = append(calls, call)
			}
			break
		}
	}
	return calls
}

// partsOf returns the signature and the block of a function literal or declaration.
func partsOf(fn cursor) (*ast.FuncType, *ast.BlockStmt) {
	switch fn := fn.Node().(type) {
	case *ast.FuncLit:
		return fn.Type, fn.Body
	case *ast.FuncDecl:
		return fn.Type, fn.Body
	}
	return nil, nil
}

// declaration returns that of a function in this package, if it has a block.
func (c *checker) declaration(obj types.Object) (cursor, bool) {
	name, ok := c.defs[obj]
	if !ok || !is[*ast.FuncDecl](name.Parent()) {
		return name, false
	}
	_, block := partsOf(name.Parent())
	return name.Parent(), block != nil
}
