package main

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/version"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"golang.org/x/mod/modfile"
	"golang.org/x/tools/go/packages"
)

const (
	cotask    = "github.com/cotask/cotask"
	pointPath = cotask + "/task/tasktest/point"

	namedFiles = "command-line-arguments" // the package of files that are given by name
)

// An instrumenter makes one overlay.
type instrumenter struct {
	request
	env environment
	dir string // for its files

	replace map[string]string // the overlay
	copies  map[string]string // of modules, by path
	notes   []string
	sources sync.Map // of the files that were parsed
}

func instrument(r request, env environment, dir string) (overlay, error) {
	in := &instrumenter{request: r, env: env, dir: dir, replace: map[string]string{}, copies: map[string]string{}}
	chosen, roots, err := in.choose()
	if err != nil {
		return overlay{}, err
	}
	o := overlay{Path: filepath.Join(dir, "overlay.json"), Roots: roots, Sum: sumOf(roots)} // before any is read
	if err := in.rewriteAll(chosen); err != nil {
		return o, err
	}
	if err := in.useCopies(); err != nil {
		return o, err
	}
	o.Notes = slices.Compact(slices.Sorted(slices.Values(in.notes)))
	return o, writeJSON(o.Path, map[string]map[string]string{"Replace": in.replace})
}

func (in *instrumenter) load(mode packages.LoadMode, tests bool, patterns ...string) ([]*packages.Package, error) {
	loaded, err := packages.Load(&packages.Config{
		Mode: mode | packages.NeedName | packages.NeedModule | packages.NeedFiles, Tests: tests, BuildFlags: in.buildFlags,
		ParseFile: func(fset *token.FileSet, name string, source []byte) (*ast.File, error) {
			in.sources.Store(name, source)
			return parser.ParseFile(fset, name, source, parser.ParseComments|parser.SkipObjectResolution)
		},
	}, patterns...)
	for _, p := range loaded {
		if strings.HasPrefix(p.PkgPath, namedFiles) && p.Module == nil && len(p.GoFiles) > 0 {
			p.Module = &packages.Module{Main: true, Dir: filepath.Dir(p.GoFiles[0]), GoVersion: strings.TrimPrefix(version.Lang(runtime.Version()), "go")}
		}
	}
	return loaded, err
}

// choose returns the packages to instrument, and the directories whose files may change.
func (in *instrumenter) choose() (chosen, roots []string, err error) {
	tested, err := in.load(packages.NeedImports|packages.NeedDeps|packages.NeedForTest, true, in.patterns...)
	if err != nil {
		return nil, nil, err
	}
	extra, err := in.load(0, false, append([]string{pointPath}, in.extra...)...)
	if err != nil {
		return nil, nil, err
	}
	asked, usable := map[string]bool{}, true
	for _, p := range extra {
		switch {
		case p.PkgPath == pointPath:
			usable = len(p.Errors) == 0
		case len(p.Errors) > 0:
			return nil, nil, fmt.Errorf("-instrument: %v", p.Errors[0].Msg)
		case p.Module == nil:
			in.notes = append(in.notes, p.PkgPath+", which is in the standard library")
		}
		asked[p.PkgPath] = p.PkgPath != pointPath
	}
	roots = []string{in.env.GOMOD, in.env.GOWORK, in.modfile}
	for p := range packages.Postorder(tested) {
		if p.Module == nil || strings.HasSuffix(p.ID, ".test") {
			continue
		}
		if !in.isCached(p.Module) {
			roots = append(roots, p.Module.Dir)
		}
		if path := p.PkgPath; (p.Module.Main || asked[path] || asked[p.ForTest]) && usable {
			if path == p.ForTest+"_test" {
				path = p.ForTest
			}
			chosen = append(chosen, path)
		}
	}
	if !usable {
		in.notes = append(in.notes, "everything, since this module does not use "+cotask+"/task/tasktest")
	}
	roots = slices.DeleteFunc(roots, func(root string) bool { return root == "" || root == "off" })
	return slices.Compact(slices.Sorted(slices.Values(chosen))), slices.Compact(slices.Sorted(slices.Values(roots))), nil
}

func (in *instrumenter) isCached(m *packages.Module) bool {
	return strings.HasPrefix(m.Dir, in.env.GOMODCACHE+string(filepath.Separator))
}

// isEngine reports whether a file is part of cotask, which has points of its own, and locks that it must not stop under.
func isEngine(p *packages.Package, file string) bool {
	return p.Module.Path == cotask && !strings.HasPrefix(p.PkgPath, cotask+"/examples/") &&
		(!strings.HasSuffix(file, "_test.go") || p.PkgPath == cotask+"/internal/gls" || p.PkgPath == cotask+"/internal/bubble" || p.PkgPath == pointPath)
}

func (in *instrumenter) rewriteAll(chosen []string) error {
	if i := slices.Index(chosen, namedFiles); i >= 0 { // the go command takes files or packages, and not both
		return errors.Join(in.rewriteAll(in.patterns), in.rewriteAll(slices.Delete(chosen, i, i+1)))
	}
	if len(chosen) == 0 {
		return nil
	}
	loaded, err := in.load(packages.NeedCompiledGoFiles|packages.NeedSyntax|packages.NeedTypes|packages.NeedTypesInfo, true, chosen...)
	if err != nil {
		return err
	}
	done := map[string]bool{}
	for _, p := range loaded {
		if p.Module == nil || p.IllTyped || strings.HasSuffix(p.ID, ".test") { // go test will say what is wrong
			continue
		}
		for _, name := range p.GoFiles {
			i := slices.IndexFunc(p.Syntax, func(f *ast.File) bool { return p.Fset.File(f.FileStart).Name() == name })
			switch {
			case done[name] || isEngine(p, name):
			case i < 0:
				in.notes = append(in.notes, name+", which uses cgo")
			default:
				if err := in.rewriteFile(p, p.Syntax[i], name); err != nil {
					return err
				}
			}
			done[name] = true
		}
	}
	return nil
}

func (in *instrumenter) rewriteFile(p *packages.Package, file *ast.File, name string) error {
	source, _ := in.sources.Load(name)
	text, notes := rewrite(p, file, source.([]byte))
	in.notes = append(in.notes, notes...)
	if text == nil {
		return nil
	}
	if in.isCached(p.Module) {
		dir, err := in.copyOf(p.Module)
		if err != nil {
			return err
		}
		name = dir + strings.TrimPrefix(name, p.Module.Dir)
	}
	return in.overlay(name, text)
}

func (in *instrumenter) overlay(name string, text []byte) error {
	in.replace[name] = filepath.Join(in.dir, fmt.Sprintf("%.12x", sha256.Sum256([]byte(name))), filepath.Base(name))
	return writeFile(in.replace[name], text)
}

// copyOf returns a copy of a module. The go command refuses to overlay the module cache.
func (in *instrumenter) copyOf(m *packages.Module) (string, error) {
	dir := filepath.Join(in.dir, "modules", strings.TrimPrefix(m.Dir, in.env.GOMODCACHE))
	in.copies[m.Path] = dir
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}
	temporary := fmt.Sprint(dir, ".", os.Getpid())
	defer os.RemoveAll(temporary)
	if err := os.CopyFS(temporary, os.DirFS(m.Dir)); err != nil {
		return "", err
	}
	goMod, err := os.ReadFile(m.GoMod) // an old module has none of its own
	if err == nil {
		err = writeFile(filepath.Join(temporary, "go.mod"), goMod)
	}
	if err == nil && os.Rename(temporary, dir) != nil {
		_, err = os.Stat(dir) // another run may have been quicker
	}
	return dir, err
}

// useCopies overlays go.work or go.mod with one that replaces each module by its copy.
func (in *instrumenter) useCopies() error {
	if len(in.copies) == 0 {
		return nil
	}
	inWorkspace := in.env.GOWORK != "" && in.env.GOWORK != "off"
	name, _ := filepath.Abs(cmp.Or(in.modfile, in.env.GOMOD))
	if inWorkspace {
		name = in.env.GOWORK
	}
	text, err := os.ReadFile(name) //nolint:gosec // the user's own
	if err != nil {
		return err
	}
	var file interface {
		AddReplace(oldPath, oldVersion, newPath, newVersion string) error
		Cleanup()
	}
	var syntax *modfile.FileSyntax
	if inWorkspace {
		work, err := modfile.ParseWork(name, text, nil)
		if err != nil {
			return err
		}
		file, syntax = work, work.Syntax
	} else {
		mod, err := modfile.Parse(name, text, nil)
		if err != nil {
			return err
		}
		file, syntax = mod, mod.Syntax
	}
	for _, path := range slices.Sorted(maps.Keys(in.copies)) {
		if err := file.AddReplace(path, "", in.copies[path], ""); err != nil {
			return err
		}
	}
	file.Cleanup()
	return in.overlay(name, modfile.Format(syntax))
}
