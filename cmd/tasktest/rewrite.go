package main

import (
	"bytes"
	"fmt"
	"go/ast"
	"go/build/constraint"
	"go/token"
	"go/types"
	"go/version"
	"slices"
	"strings"

	"golang.org/x/tools/go/ast/inspector"
	"golang.org/x/tools/go/packages"
)

// point is what instrumented code calls that package, and the start of each name that it declares.
const point = "_tasktest"

// A rewriter instruments one file. Package point says what each call that it adds does.
type rewriter struct {
	editor
	pkg      *packages.Package
	info     *types.Info
	language string // the file's version
	done     map[ast.Node]bool
	notes    []string
	tail     string // keeps imports in use
}

// rewrite returns nil if there is nothing to instrument.
func rewrite(pkg *packages.Package, file *ast.File, source []byte) (text []byte, notes []string) {
	r := &rewriter{
		editor: editor{file: pkg.Fset.File(file.FileStart), source: source}, pkg: pkg, info: pkg.TypesInfo,
		done:     map[ast.Node]bool{},
		language: pkg.TypesInfo.FileVersions[file],
	}
	if pkg.Module.GoVersion == "" && file.GoVersion == "" {
		r.language = "go1.16" // as the go command assumes
	}
	inspector.New([]*ast.File{file}).Root().Inspect(nil, func(cur inspector.Cursor) bool {
		if !r.done[cur.Node()] {
			r.visit(cur)
		}
		return true
	})
	if len(r.edits) == 0 {
		return nil, r.notes
	}
	r.closeAt(file.Name.End(), fmt.Sprintf("; import %s %q", point, pointPath))
	if !r.isAtLeast("go1.21") {
		r.allowGenerics(file)
	}
	return append(r.apply(), "\n"+r.tail...), r.notes
}

func (r *rewriter) isAtLeast(release string) bool {
	return version.Compare(r.language, release) >= 0
}

// allowGenerics raises the file's version to one that changes the meaning of nothing.
func (r *rewriter) allowGenerics(file *ast.File) {
	for _, group := range file.Comments {
		for _, c := range group.List {
			if c.End() < file.Package && (constraint.IsGoBuild(c.Text) || constraint.IsPlusBuild(c.Text)) { // which this build has met
				r.replace(c.Pos(), c.End(), "//")
			}
		}
	}
	if mark := "\uFEFF"; bytes.HasPrefix(r.source, []byte(mark)) { // which may only come first
		r.replace(file.FileStart, file.FileStart+token.Pos(len(mark)), "")
	}
	r.closeAt(file.FileStart, "//go:build go1.21\n\n//line "+r.file.Name()+":1\n")
}

func (r *rewriter) leaveAlone(n ast.Node, why string) {
	at := r.pkg.Fset.Position(n.Pos())
	r.notes = append(r.notes, fmt.Sprintf("%s:%d, %s", at.Filename, at.Line, why))
}

// call wraps n in a call of package point's. The name may be followed by a parenthesis and arguments.
func (r *rewriter) call(n ast.Node, name string) {
	if !strings.Contains(name, "(") {
		name += "("
	}
	r.wrap(n, " "+point+"."+name, ")")
}

func (r *rewriter) visit(cur inspector.Cursor) {
	switch n := cur.Node().(type) {
	case *ast.UnaryExpr:
		if n.Op == token.ARROW {
			r.call(n.X, "From")
		}
	case *ast.SendStmt:
		r.wrap(n, " "+point+".To(", ")")
		r.replace(n.Arrow, n.Arrow+2, ").Send(")
	case *ast.SelectStmt:
		r.visitSelect(n)
	case *ast.RangeStmt:
		if isChannel(r.info.TypeOf(n.X)) {
			r.visitRange(n)
		}
	case *ast.GoStmt:
		r.closeAt(n.End(), "; "+point+`.Here("go")`)
		if r.isValue(n.Call.Fun) { // else the goroutine is found at its first point
			r.call(n.Call.Fun, "Go")
		}
	case *ast.CallExpr:
		r.visitCall(cur, n)
	case *ast.SelectorExpr:
		r.visitSelector(n)
	}
}

// isValue reports whether fn can be passed to a function: it is no builtin, and needs no type inferred.
func (r *rewriter) isValue(fn ast.Expr) bool {
	given := 0
	switch e := ast.Unparen(fn).(type) {
	case *ast.IndexExpr:
		fn, given = e.X, 1
	case *ast.IndexListExpr:
		fn, given = e.X, len(e.Indices)
	}
	id, _ := ast.Unparen(fn).(*ast.Ident)
	if selector, ok := ast.Unparen(fn).(*ast.SelectorExpr); ok {
		id = selector.Sel
	}
	return !r.info.Types[fn].IsBuiltin() && r.info.Instances[id].TypeArgs.Len() <= given
}

// isChannel reports whether t is a channel, or a type parameter that stands for channels.
func isChannel(t types.Type) bool {
	switch t := t.Underlying().(type) {
	case *types.Chan:
		return true
	case *types.Union:
		return !slices.ContainsFunc(slices.Collect(t.Terms()), func(term *types.Term) bool { return !isChannel(term.Type()) })
	case *types.Interface:
		for embedded := range t.EmbeddedTypes() {
			if isChannel(embedded) {
				return true
			}
		}
	}
	return false
}

func (r *rewriter) visitSelect(s *ast.SelectStmt) {
	cases, hasDefault, possible := 0, false, true
	var edits []func()
	for _, clause := range s.Body.List {
		var receive ast.Expr
		switch comm := clause.(*ast.CommClause).Comm.(type) {
		case nil:
			hasDefault = true
			continue
		case *ast.SendStmt:
			edit := r.sendCase(comm)
			r.done[comm], edits, possible = true, append(edits, edit), possible && edit != nil
		case *ast.ExprStmt:
			receive = comm.X
		case *ast.AssignStmt:
			receive = comm.Rhs[0]
		}
		if arrow, ok := ast.Unparen(receive).(*ast.UnaryExpr); ok {
			r.done[arrow], edits = true, append(edits, func() { r.call(arrow.X, "Case") })
		}
		cases++
	}
	if !possible {
		r.leaveAlone(s, "a select that sends a value with no type of its own; put that in a variable")
		return
	}
	for _, edit := range edits {
		edit()
	}
	last := fmt.Sprintf("case <-%s.Select(%d, %t): for {}", point, cases, hasDefault) // which keeps the select a terminating statement
	if len(s.Body.List) > 0 {
		last = "; " + last
	}
	r.insert(s.Body.Rbrace, last)
}

// sendCase returns the function that instruments a select's case, or nil if that cannot be done.
func (r *rewriter) sendCase(send *ast.SendStmt) func() {
	value := r.info.Types[send.Value]
	switch text := r.text(send.Value); {
	case (value.Value != nil || value.IsNil()) && !strings.Contains(text, "\n"):
		return func() { r.wrap(send.Chan, " "+point+".To(", ").Case("+text+")") }
	case !r.keepsItsType(send.Value):
		return nil
	}
	return func() {
		r.wrap(send.Chan, " "+point+".To(", ").CaseOfValue()")
		r.call(send.Value, "Value")
	}
}

// keepsItsType reports whether e has the same type as the argument of a generic function as where it is.
// An untyped constant, comparison or shift takes its type from what is around it.
func (r *rewriter) keepsItsType(e ast.Expr) bool {
	alone := &types.Info{Types: map[ast.Expr]types.TypeAndValue{}}
	switch e := ast.Unparen(e).(type) {
	case *ast.BinaryExpr, *ast.UnaryExpr, *ast.BasicLit:
		if types.CheckExpr(r.pkg.Fset, r.pkg.Types, e.Pos(), e, alone) != nil {
			return r.isBool(e)
		}
		return types.Identical(types.Default(alone.TypeOf(e)), r.info.TypeOf(e))
	}
	_, several := r.info.TypeOf(e).(*types.Tuple)
	return !several && r.isValue(e) && r.info.Types[e].Value == nil && !r.info.Types[e].IsNil()
}

func (r *rewriter) isBool(e ast.Expr) bool {
	return types.Identical(r.info.TypeOf(e), types.Typ[types.Bool])
}

// visitRange turns a range over a channel into a loop that receives.
func (r *rewriter) visitRange(s *ast.RangeStmt) {
	const channel, value, ok = point + "Channel", point + "Value", point + "OK"
	key, head, end, into, assign := "_", "for "+channel+" := ", "", "_", ""
	if s.Key != nil {
		key = r.text(s.Key)
	}
	switch {
	case strings.Contains(key, "\n"):
		r.leaveAlone(s, "a range whose variable takes several lines")
		return
	case key == "_":
	case s.Tok == token.DEFINE && r.isAtLeast("go1.22"):
		into = key
	case s.Tok == token.DEFINE: // all iterations share the variable
		head, end = "for "+channel+", "+key+" := "+point+".WithZero(", ")"
		fallthrough
	default:
		into, assign = value, key+" = "+value+"; "
	}
	if s.Key != nil {
		ast.Inspect(s.Key, func(n ast.Node) bool { r.done[n] = true; return true })
	}
	r.replace(s.For, s.X.Pos(), head)
	r.closeAt(s.X.End(), end+"; ; ")
	r.wrap(s.Body, fmt.Sprintf("{ %s, %s := <-%s.From(%s); if !%s { break }; %s", into, ok, point, channel, ok, assign), "}")
}
