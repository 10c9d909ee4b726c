package overlay

import (
	"bytes"
	"fmt"
	"go/ast"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// The compiler turns a call such as atomic.AddInt32 into an instruction, whatever the function's source
// says. So sync/atomic gains a wrapper for each, and the user's files are changed to call that.

const wrapperPrefix = "Tasktest"

var atomicFunction = regexp.MustCompile(`^(Add|And|Or|Load|Store|Swap|CompareAndSwap)(Int32|Int64|Uint32|Uint64|Uintptr|Pointer)$`)

func wrapAtomicFunctions(f *file) error {
	for _, fn := range f.functions() {
		var args []string
		for _, param := range fn.Type.Params.List {
			for _, name := range param.Names {
				args = append(args, name.Name)
			}
		}
		call := fmt.Sprintf("%s(%s)", fn.Name, strings.Join(args, ", "))
		if fn.Type.Results != nil {
			call = "return " + call
		}
		f.tail += fmt.Sprintf("\nfunc %s%s { %s; %s }\n", wrapperPrefix, strings.TrimPrefix(f.text(fn), "func "), point("atomic "+fn.Name.Name), call)
	}
	return nil
}

func callAtomicWrappers(f *file) error {
	var names []string
	for _, spec := range f.syntax.Imports {
		switch {
		case spec.Path.Value != `"sync/atomic"`:
		case spec.Name == nil:
			names = append(names, "atomic")
		case spec.Name.Name != "_cover_atomic_": // the cover tool's counters
			names = append(names, spec.Name.Name)
		}
	}
	for n := range ast.Preorder(f.syntax) {
		selector, ok := n.(*ast.SelectorExpr)
		if !ok || !atomicFunction.MatchString(selector.Sel.Name) {
			continue
		}
		// The parser resolves a name that the file declares, and only such a name can hide an import.
		if id, ok := selector.X.(*ast.Ident); ok && id.Obj == nil && slices.Contains(names, id.Name) {
			f.insert(selector.Sel.Pos(), wrapperPrefix)
		}
	}
	return nil
}

// rewriteAtomicCalls adds the Go files under dir that call a function of sync/atomic.
func (o *builder) rewriteAtomicCalls(dir string) error {
	return fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		name := filepath.Join(dir, path)
		switch {
		case err != nil: // go test will say so, if it needs the directory
			return nil
		case entry.IsDir() && path != "." && (strings.HasPrefix(entry.Name(), ".") || entry.Name() == "node_modules" || name == o.modCache):
			return fs.SkipDir
		case !strings.HasSuffix(name, ".go"):
			return nil
		}
		if text := withAtomicWrappers(name); text != nil {
			return o.add(name, text)
		}
		return nil
	})
}

// withAtomicWrappers returns nil unless the file calls a function of sync/atomic.
func withAtomicWrappers(name string) []byte {
	source, _ := os.ReadFile(name) //nolint:gosec // the user's own; go test will say if it cannot be read
	if !bytes.Contains(source, []byte(`"sync/atomic"`)) {
		return nil
	}
	text, _ := rewrite(name, source, callAtomicWrappers) // which cannot fail
	return text
}
