// Package overlay makes the files with which the tasktest command has the go command build tests.
//
// They are a patched standard library, whose runtime calls a scheduler before each operation that another
// goroutine can notice, and whenever a goroutine starts or wakes. The source of that scheduler, which is
// package explore, becomes part of the standard library too. So a module needs no dependency on cotask.
package overlay

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/cotask/cotask/internal/explore"
)

// stdlib has the files that the standard library gains. They compile only there.
//
//go:embed _stdlib
var stdlib embed.FS

// Where package explore is, in cotask and in the patched standard library.
const (
	explorePath    = "github.com/cotask/cotask/internal/explore"
	exploreStdPath = "testing/internal/explore"
)

// Write puts an overlay into dir, and returns the flags that have the go command build with it. modules are
// the directories of the modules under test.
func Write(dir string, toolchain *Toolchain, modules []string) ([]string, error) {
	o := &builder{dir: dir, modCache: toolchain.modCache, Replace: map[string]string{}}
	src := filepath.Join(toolchain.root, "src")
	for name, changes := range patches {
		if err := o.patch(filepath.Join(src, name), changes); err != nil {
			return nil, fmt.Errorf("the standard library of %s is not as expected: %w", toolchain.version, err)
		}
	}
	added, _ := fs.Sub(stdlib, "_stdlib")
	if err := o.addTree(src, added); err != nil {
		return nil, err
	}
	if err := o.addTree(filepath.Join(src, exploreStdPath), explore.Source); err != nil {
		return nil, err
	}
	for _, module := range modules {
		if err := o.rewriteAtomicCalls(module); err != nil {
			return nil, err
		}
	}
	text, _ := json.Marshal(o)
	name := filepath.Join(dir, "overlay.json")
	// The race detector would spend most of its time on the scheduler, and has nothing to find there.
	flags := []string{"-overlay=" + name, "-gcflags=" + explorePath + "=-race=false", "-gcflags=" + exploreStdPath + "=-race=false"}
	return flags, os.WriteFile(name, text, 0o600)
}

// A builder encodes as the file that -overlay wants.
type builder struct {
	Replace       map[string]string
	dir, modCache string
}

func (o *builder) patch(name string, changes []patch) error {
	source, err := os.ReadFile(name) //nolint:gosec // in GOROOT
	if err != nil {
		return err
	}
	text, err := rewrite(name, source, changes...)
	if err != nil {
		return err
	}
	return o.add(name, text)
}

func (o *builder) addTree(root string, tree fs.FS) error {
	return fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.HasSuffix(name, "_test.go") || name == "source.go" {
			return err
		}
		text, _ := fs.ReadFile(tree, name) // it is embedded
		return o.add(filepath.Join(root, name), bytes.ReplaceAll(text, []byte(explorePath), []byte(exploreStdPath)))
	})
}

func (o *builder) add(name string, text []byte) error {
	o.Replace[name] = filepath.Join(o.dir, fmt.Sprintf("%.6x-%s", sha256.Sum256([]byte(name)), filepath.Base(name)))
	return os.WriteFile(o.Replace[name], text, 0o600) //nolint:gosec // in our own directory
}
