// Package release_test checks what a newcomer meets first: the manual, and installing.
package release_test

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	_ "github.com/jackc/pgx/v5/pgxpool" // for the snippets, as are the other blank imports
	_ "github.com/sony/gobreaker/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	_ "golang.org/x/time/rate"
	_ "google.golang.org/grpc/health/grpc_health_v1"

	_ "github.com/cotask/cotask/task/remote"
	_ "github.com/cotask/cotask/task/taskgrpc"
	_ "github.com/cotask/cotask/task/taskmetrics"
)

const (
	module = "github.com/cotask/cotask"
	root   = "../../.."
)

// run returns the output of a command that must succeed.
func run(t *testing.T, dir string, env []string, command ...string) string {
	t.Helper()
	out, err := try(t, dir, env, command...)
	require.NoError(t, err, "%s\n%s", command, out)
	return out
}

func try(t *testing.T, dir string, env []string, command ...string) (string, error) {
	cmd := exec.CommandContext(t.Context(), command[0], command[1:]...) //nolint:gosec // the tests' own
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), env...)
	out, err := cmd.CombinedOutput()
	return strings.TrimSpace(string(out)), err
}

func read(t *testing.T, name string) string {
	text, err := os.ReadFile(name) //nolint:gosec // in the checkout
	require.NoError(t, err)
	return string(text)
}

func write(t *testing.T, name, text string) string {
	require.NoError(t, os.MkdirAll(filepath.Dir(name), 0o700))
	require.NoError(t, os.WriteFile(name, []byte(text), 0o600))
	return name
}

func pages(t *testing.T) []string {
	top, _ := filepath.Glob(root + "/*.md")
	docs, _ := filepath.Glob(root + "/docs/*.md")
	require.NotEmpty(t, docs)
	return append(top, docs...)
}

var goBlock = regexp.MustCompile("(?ms)^```go\n(.*?)^```")

var importSuffix = regexp.MustCompile(`(/v\d+|\.go)$`)

// withImports makes a file of declarations, which may use any of the packages.
func withImports(t *testing.T, declarations string, packages []string) string {
	file, err := parser.ParseFile(token.NewFileSet(), "", "package snippet\n"+declarations, 0)
	require.NoError(t, err)
	var source strings.Builder
	source.WriteString("package snippet\n")
	for _, pkg := range packages {
		if slices.ContainsFunc(file.Unresolved, func(id *ast.Ident) bool { return id.Name == path.Base(importSuffix.ReplaceAllString(pkg, "")) }) {
			fmt.Fprintf(&source, "import %q\n", pkg)
		}
	}
	return source.String() + declarations
}

// A snippet is a whole program, or declarations that share a package with the rest of their page.
func TestSnippetsCompile(t *testing.T) {
	packages := append(strings.Fields(run(t, root, nil, "go", "list", "./task/...", "./promise", "./cancel", "./executor", "./safepoint", "./trycontainer")),
		"context", "database/sql", "errors", "fmt", "io", "iter", "log/slog", "net", "net/http", "os", "os/exec", "os/signal", "runtime", "sync", "syscall", "testing", "testing/synctest", "time",
		"github.com/stretchr/testify/assert", "go.opentelemetry.io/otel", "golang.org/x/time/rate",
		module+"/task/remote", "github.com/nats-io/nats.go", "github.com/maypok86/otter/v2", "github.com/sony/gobreaker/v2", "github.com/jackc/pgx/v5", "github.com/jackc/pgx/v5/pgxpool",
		module+"/task/taskgrpc", "google.golang.org/grpc", "google.golang.org/grpc/codes", "google.golang.org/grpc/status", "google.golang.org/grpc/health/grpc_health_v1")
	for _, page := range pages(t) {
		t.Run(filepath.Base(page), func(t *testing.T) {
			dir, declarations := t.TempDir(), ""
			for _, block := range goBlock.FindAllStringSubmatch(read(t, page), -1) {
				if strings.HasPrefix(block[1], "package ") {
					run(t, ".", nil, "go", "vet", write(t, dir+"/main.go", block[1]))
				} else {
					declarations += block[1]
				}
			}
			if declarations != "" {
				run(t, ".", nil, "go", "vet", write(t, dir+"/page.go", withImports(t, declarations, packages)),
					write(t, dir+"/assumed.go", read(t, "testdata/assumed.go")))
			}
		})
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	link, code := regexp.MustCompile(`\]\(([^)#:]+)[)#]`), regexp.MustCompile("`+[^`]*`+")
	for _, page := range pages(t) {
		for _, target := range link.FindAllStringSubmatch(code.ReplaceAllString(read(t, page), ""), -1) {
			_, err := os.Stat(filepath.Join(filepath.Dir(page), target[1]))
			assert.NoError(t, err, "in %s", page)
		}
	}
}
