package main

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// An overlay is the instrumented code for one request, and what it was made from.
type overlay struct {
	Path  string   // of the file for go test's -overlay
	Notes []string // on what was left alone
	Roots []string // the directories whose files may change
	Sum   string   // of those files
}

// An environment is what go env says, of all that decides which files are compiled.
type environment struct {
	GOVERSION, GOOS, GOARCH, GOFLAGS, GOEXPERIMENT, CGO_ENABLED, GOMOD, GOWORK, GOMODCACHE string //nolint:revive // its names
}

// overlayFor makes the overlay, unless the last one for r is up to date. Asking the go command which
// files matter would take as long as go test does, so it looks at all of them.
func overlayFor(r request) (o overlay, err error) {
	env, dir, err := locate(r)
	if err != nil {
		return o, err
	}
	record := filepath.Join(dir, "record.json")
	if text, err := os.ReadFile(record); err == nil && json.Unmarshal(text, &o) == nil && o.Sum == sumOf(o.Roots) { //nolint:gosec // ours
		now := time.Now()
		return o, os.Chtimes(dir, now, now)
	}
	trim(filepath.Dir(dir))
	if o, err = instrument(r, env, dir); err != nil {
		return o, err
	}
	return o, writeJSON(record, o)
}

// locate returns the directory for r's files.
func locate(r request) (env environment, dir string, err error) {
	text, err := exec.Command("go", "env", "-json", "GOVERSION", "GOOS", "GOARCH", "GOFLAGS", "GOEXPERIMENT", "CGO_ENABLED", "GOMOD", "GOWORK", "GOMODCACHE").Output()
	if err == nil {
		err = json.Unmarshal(text, &env)
	}
	if err != nil {
		return env, "", fmt.Errorf("go env: %v", err) //nolint:errorlint // an ExitError would pass for the tests'
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return env, "", err
	}
	self, _ := os.Executable()
	version, err := os.Stat(self)
	if err != nil {
		return env, "", err
	}
	here, _ := os.Getwd()
	key := sha256.Sum256(fmt.Append(nil, version.ModTime(), version.Size(), env, here, r.patterns, r.extra, r.buildFlags))
	return env, filepath.Join(cache, "cotask-tasktest", fmt.Sprintf("%x", key[:12])), nil
}

// trim removes the overlays that have not been used for a while.
func trim(cache string) {
	entries, _ := os.ReadDir(cache)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > 5*24*time.Hour {
			_ = os.RemoveAll(filepath.Join(cache, entry.Name()))
		}
	}
}

// sumOf goes by the files' contents, since an overlay that was out of date would test old code.
func sumOf(roots []string) string {
	sum := sha256.New()
	for _, root := range roots {
		root, _ = filepath.EvalSymlinks(root)
		_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			switch name := filepath.Base(path); {
			case err != nil:
			case entry.IsDir() && path != root && (name == ".git" || name == "node_modules"):
				return fs.SkipDir
			case strings.HasSuffix(name, ".go"), strings.HasSuffix(name, ".mod"), name == "go.work", name == "modules.txt":
				text, _ := os.ReadFile(path) //nolint:gosec // the user's own
				fmt.Fprintf(sum, "%q %d %s", path, len(text), text)
			}
			return nil
		})
	}
	return fmt.Sprintf("%x", sum.Sum(nil))
}

func writeJSON[T any](path string, value T) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return writeFile(path, text)
}

// writeFile is atomic, since another run of the command may be reading.
func writeFile(path string, text []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return err
	}
	temporary := fmt.Sprint(path, ".", os.Getpid())
	if err := os.WriteFile(temporary, text, 0o600); err != nil { //nolint:gosec // in our own cache
		return err
	}
	return os.Rename(temporary, path)
}
