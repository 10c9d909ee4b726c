package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/safepoint"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/trycontainer"
)

// A hasher hashes a tree, and counts as it goes.
type hasher struct{ found, hashed atomic.Int64 }

// An entry is a regular file, or something that could not be listed.
type entry struct {
	path string
	err  error
}

// hashTree returns, for each entry in order, its line or why it has none.
func (h *hasher) hashTree(ctx context.Context, dir string, jobs int) ([]trycontainer.Try[string], error) {
	entries, err := task.New("list files", func(ctx context.Context) ([]entry, error) { return h.list(ctx, dir) }).Await(ctx)
	if err != nil {
		return nil, err
	}
	// MapTry, as one unreadable file must not cancel the others.
	lines := task.MapTry(ctx, "hash files", jobs, entries, func(ctx context.Context, e entry) (string, error) {
		defer h.hashed.Add(1)
		if e.err != nil {
			return "", e.err
		}
		return task.New("hash file", func(ctx context.Context) (string, error) { return hashFile(ctx, e.path) }).Await(ctx)
	})
	if err := cancel.Err(ctx); err != nil {
		return nil, err
	}
	return lines, nil
}

// list follows root if it is a symbolic link, and none below it. Unlike filepath.WalkDir
// it cleans no path, since link/.. is not the directory that holds link.
func (h *hasher) list(ctx context.Context, root string) ([]entry, error) {
	var entries []entry
	add := func(path string, err error) {
		entries = append(entries, entry{path, err})
		h.found.Add(1)
	}
	var dirs []string
	switch info, err := os.Stat(root); {
	case err != nil:
		add(root, err)
	case info.IsDir():
		dirs = append(dirs, root)
	case !info.Mode().IsRegular(): // opening a FIFO could block beyond any cancellation
		add(root, fmt.Errorf("%s: not a regular file or a directory", root))
	case root == "-": // which sha256sum -c would take for standard input
		add("./-", nil)
	default:
		add(root, nil)
	}
	for ; len(dirs) > 0; dirs = dirs[1:] {
		if err := safepoint.Check(ctx); err != nil {
			return nil, err
		}
		children, err := os.ReadDir(dirs[0])
		if err != nil {
			add(dirs[0], err)
		}
		for _, child := range children {
			path := join(dirs[0], child.Name())
			if child.IsDir() {
				dirs = append(dirs, path)
			} else if child.Type().IsRegular() {
				add(path, nil)
			}
		}
	}
	slices.SortFunc(entries, func(a, b entry) int { return strings.Compare(a.path, b.path) })
	return entries, nil
}

func join(dir, name string) string {
	if dir == "." && name != "-" {
		return name
	}
	return strings.TrimRight(dir, string(filepath.Separator)) + string(filepath.Separator) + name
}

// escaper is how sha256sum keeps a name on one line.
var escaper = strings.NewReplacer(`\`, `\\`, "\n", `\n`, "\r", `\r`)

func hashFile(ctx context.Context, path string) (string, error) {
	trace.SpanFromContext(ctx).SetAttributes(semconv.FilePath(path))
	file, err := os.Open(path) //nolint:gosec // reading the user's files is the job
	if err != nil {
		return "", err
	}
	defer file.Close()

	// The safe point before each Read is what stops a huge file half way.
	sum := sha256.New()
	if _, err := io.Copy(sum, safepoint.Reader(ctx, file)); err != nil {
		return "", err
	}
	if escaped := escaper.Replace(path); escaped != path {
		return fmt.Sprintf("\\%x  %s\n", sum.Sum(nil), escaped), nil
	}
	return fmt.Sprintf("%x  %s\n", sum.Sum(nil), path), nil
}

// showProgress redraws one line until it is cancelled.
func (h *hasher) showProgress(ctx context.Context, terminal io.Writer) error {
	defer fmt.Fprint(terminal, "\r\x1b[K")
	for {
		fmt.Fprintf(terminal, "\rhashed %d of %d files", h.hashed.Load(), h.found.Load())
		if err := task.Sleep(ctx, 50*time.Millisecond); err != nil {
			return err
		}
	}
}
