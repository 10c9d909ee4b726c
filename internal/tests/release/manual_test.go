package release_test

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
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
	_ "go.opentelemetry.io/otel/sdk/metric"
	_ "go.opentelemetry.io/otel/sdk/trace/tracetest"
	_ "golang.org/x/time/rate"
	_ "google.golang.org/grpc/health/grpc_health_v1"

	_ "github.com/cotask/cotask/task/remote"
	_ "github.com/cotask/cotask/task/taskgrpc"
	_ "github.com/cotask/cotask/task/taskmetrics"
)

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

// printed matches the output that a page gives for the program just above.
var printed = regexp.MustCompile("(?s)^\\s*It prints:\\s*```text\\n(.*?)```")

// A snippet is a whole program, or declarations that share a package with the rest of their page.
// A program is run if the page says what it prints.
func TestSnippetsWork(t *testing.T) {
	packages := append(strings.Fields(run(t, root, nil, "go", "list", "./task/...", "./promise", "./cancel", "./executor", "./safepoint", "./trycontainer")),
		"context", "database/sql", "errors", "fmt", "io", "iter", "log/slog", "net", "net/http", "os", "os/exec", "os/signal", "runtime", "sync", "sync/atomic", "syscall", "testing", "testing/synctest", "time",
		"github.com/stretchr/testify/assert", "go.opentelemetry.io/otel", "golang.org/x/time/rate",
		module+"/task/remote", "github.com/nats-io/nats.go", "github.com/maypok86/otter/v2", "github.com/sony/gobreaker/v2", "github.com/jackc/pgx/v5", "github.com/jackc/pgx/v5/pgxpool",
		module+"/task/taskgrpc", "google.golang.org/grpc", "google.golang.org/grpc/codes", "google.golang.org/grpc/status", "google.golang.org/grpc/health/grpc_health_v1")
	for _, page := range pages(t) {
		if filepath.Base(page) == "tutorial.md" { // it has a test of its own
			continue
		}
		t.Run(filepath.Base(page), func(t *testing.T) {
			dir, text, declarations := t.TempDir(), read(t, page), ""
			for _, at := range goBlock.FindAllStringSubmatchIndex(text, -1) {
				code, after := text[at[2]:at[3]], text[at[1]:]
				if !strings.HasPrefix(code, "package ") {
					declarations += code
					continue
				}
				program := write(t, dir+"/main.go", code)
				run(t, ".", nil, "go", "vet", program)
				if output := printed.FindStringSubmatch(after); output != nil {
					assert.Equal(t, strings.TrimSpace(output[1]), run(t, ".", nil, "go", "run", program))
				}
			}
			if declarations != "" {
				run(t, ".", nil, "go", "vet", write(t, dir+"/page.go", withImports(t, declarations, packages)),
					write(t, dir+"/assumed.go", read(t, "testdata/assumed.go")))
			}
		})
	}
}

// anchors returns the names that GitHub gives to the headings of a page.
func anchors(text string) (names []string) {
	heading, punctuation := regexp.MustCompile(`(?m)^#+ (.*)`), regexp.MustCompile(`[^\w -]`)
	for _, match := range heading.FindAllStringSubmatch(text, -1) {
		names = append(names, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return names
}

func assertLeadsSomewhere(t *testing.T, from, file, anchor string) {
	t.Helper()
	_, err := os.Stat(file)
	if assert.NoError(t, err, "in %s", from) && anchor != "" {
		assert.Contains(t, anchors(read(t, file)), anchor, "%s links to %s", from, file)
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	link, code := regexp.MustCompile(`\]\(([^)#:]*)(?:#([^)]*))?\)`), regexp.MustCompile("(?s)```.*?```|`[^`]*`")
	for _, page := range pages(t) {
		for _, target := range link.FindAllStringSubmatch(code.ReplaceAllString(read(t, page), ""), -1) {
			assertLeadsSomewhere(t, page, filepath.Join(filepath.Dir(page), cmp.Or(target[1], filepath.Base(page))), target[2])
		}
	}
}

func TestLinksInDocCommentsLeadSomewhere(t *testing.T) {
	link := regexp.MustCompile(`(?m)^([^:]*):.*/blob/main/([\w/]+\.md)(?:#([\w-]+))?`)
	for _, target := range link.FindAllStringSubmatch(run(t, root, nil, "git", "grep", module+"/blob/main/", "--", "*.go"), -1) {
		assertLeadsSomewhere(t, target[1], filepath.Join(root, target[2]), target[3])
	}
}

func TestTheContentsListEveryPage(t *testing.T) {
	contents := read(t, root+"/docs/README.md")
	docs, _ := filepath.Glob(root + "/docs/*.md")
	for _, page := range docs {
		if name := filepath.Base(page); name != "README.md" {
			assert.Contains(t, contents, "]("+name+")")
		}
	}
}
