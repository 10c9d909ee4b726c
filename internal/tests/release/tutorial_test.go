//go:build unix

package release_test

import (
	"context"
	"go/format"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// TestTutorial follows docs/tutorial.md as a reader would. The files, the requests and the
// expected output all come from the page, in the page's order.
func TestTutorial(t *testing.T) {
	r := newReader(t)

	// 1. A task.
	r.startServer()
	r.serverPrints()
	r.receives(r.curl(t.Context()))

	// 2. A fan-out.
	r.restartServer()
	r.receives(r.curl(t.Context()))
	r.receives(r.curl(t.Context()))
	r.serverPrints()

	// 3. A timeout and a retry.
	r.restartServer()
	r.receives(r.curl(t.Context()))
	r.serverPrints()

	// 4. A graceful stop, with a request in flight.
	r.restartServer()
	response := r.curl(t.Context())
	r.eventually(func(c *assert.CollectT) { assert.Contains(c, r.output(), "shipping:") })
	require.NoError(t, r.server.Process.Signal(os.Interrupt))
	r.receives(response)
	require.NoError(t, r.server.Wait())
	r.serverPrints()

	// 5. The debug page, while a request hangs.
	r.restartServer()
	ctx, hangUp := context.WithCancel(t.Context())
	defer hangUp()
	r.curl(ctx)
	debugPage, want := r.next("sh"), r.next("text")
	r.eventually(func(c *assert.CollectT) { assert.Equal(c, stable(want), stable(r.send(ctx, debugPage))) })
	hangUp()
	r.serverPrints()

	// 6. The test fails, and passes after the fix.
	require.Error(t, r.goTest())
	require.NoError(t, r.goTest())

	require.Contains(t, r.next("sh"), "go install") // install_test.go covers the commands
	assert.Empty(t, r.blocks, "the page has blocks that this test does not check")
}

// A reader works through the code blocks of the tutorial.
type reader struct {
	t      *testing.T
	dir    string     // of the module
	blocks [][]string // those that are left, as matches of tutorialBlock

	server  *exec.Cmd
	addr    string // on which the server listens
	log     string // the file that has the server's output
	checked int    // how many bytes of that file the test has dealt with
}

var (
	// tutorialBlock matches a code block: the file that it is for, if any, its language, and its text.
	tutorialBlock = regexp.MustCompile("(?ms)(?:^(?:Create|Replace) `(\\w+\\.go)`:\n\n)?^```(\\w+)\n(.*?)^```")
	curlCommand   = regexp.MustCompile(`^curl (?:-X (\w+) )?'http://127\.0\.0\.1:8080(/.*)'`)

	// varying matches dates with times, durations, ports, the ids of tasks, and replay tokens.
	varying = regexp.MustCompile(`\d{4}[-/]\d\d[-/]\d\d [\d:]+|[\d.]+[nµm]?s\b|127\.0\.0\.1:\d+|#[0-9a-f]+|replay=\S+`)
)

// stable blanks out what differs from one run to the next.
func stable(output string) string { return varying.ReplaceAllString(strings.TrimSpace(output), "_") }

// newReader sets up the module, with the checkout in place of the version that go get would download.
func newReader(t *testing.T) *reader {
	r := &reader{t: t, dir: t.TempDir() + "/shop", blocks: tutorialBlock.FindAllStringSubmatch(read(t, root+"/docs/tutorial.md"), -1)}
	require.Contains(t, r.next("sh"), "go mod init shop\ngo get "+module+"/task@latest")
	checkout, err := filepath.Abs(root)
	require.NoError(t, err)
	write(t, r.dir+"/go.sum", read(t, root+"/go.sum"))
	run(t, r.dir, nil, "go", "mod", "init", "shop")
	run(t, r.dir, nil, "go", "mod", "edit", "-require="+module+"@v0.0.0", "-replace="+module+"="+checkout)
	return r
}

// next writes the Go files that come next on the page, and returns the block that follows them.
func (r *reader) next(language string) string {
	r.t.Helper()
	for {
		require.NotEmpty(r.t, r.blocks, "the page has ended")
		file, kind, text := r.blocks[0][1], r.blocks[0][2], r.blocks[0][3]
		r.blocks = r.blocks[1:]
		if file == "" {
			require.Equal(r.t, language, kind, "the language of this block:\n%s", text)
			return strings.TrimSpace(text)
		}
		formatted, err := format.Source([]byte(text))
		require.NoError(r.t, err, file)
		assert.Equal(r.t, string(formatted), text, "%s is not formatted", file)
		write(r.t, filepath.Join(r.dir, file), text)
	}
}

func (r *reader) eventually(check func(*assert.CollectT)) {
	r.t.Helper()
	require.EventuallyWithT(r.t, check, time.Minute, 10*time.Millisecond)
}

// startServer does what go run does, but in such a way that signals reach the server itself.
func (r *reader) startServer() {
	r.t.Helper()
	require.Equal(r.t, "go run .", r.next("sh"))
	run(r.t, r.dir, nil, "go", "build", "-mod=mod", "-o", "shop")
	log, err := os.CreateTemp(r.t.TempDir(), "log")
	require.NoError(r.t, err)
	defer log.Close()

	server := exec.CommandContext(r.t.Context(), r.dir+"/shop", "-addr", "127.0.0.1:0") //nolint:gosec // built just above
	server.Stdout, server.Stderr = log, log
	require.NoError(r.t, server.Start())
	r.t.Cleanup(func() { _ = server.Wait() }) // the end of t.Context has killed it
	r.server, r.log, r.checked = server, log.Name(), 0
	r.eventually(func(c *assert.CollectT) { assert.Regexp(c, `^listening on \S+\n`, r.output()) })
	r.addr = strings.Fields(r.output())[2]
}

// restartServer also skips the server's first line, which the page shows only once.
func (r *reader) restartServer() {
	r.t.Helper()
	_ = r.server.Process.Kill() // it may have exited already
	_ = r.server.Wait()
	r.startServer()
	r.checked = len(r.output())
}

// output returns what the server has printed since the last check.
func (r *reader) output() string { return read(r.t, r.log)[r.checked:] }

func (r *reader) serverPrints() {
	r.t.Helper()
	want := r.next("text")
	r.eventually(func(c *assert.CollectT) { assert.Equal(c, stable(want), stable(r.output())) })
	r.checked += len(r.output())
}

// curl sends the page's next request, and does not wait for the response.
func (r *reader) curl(ctx context.Context) <-chan string {
	r.t.Helper()
	command, response := r.next("sh"), make(chan string, 1)
	go func() { response <- r.send(ctx, command) }()
	return response
}

func (r *reader) receives(response <-chan string) {
	r.t.Helper()
	require.Equal(r.t, r.next("text"), strings.TrimSpace(<-response))
}

// send makes the request of a curl command. It returns the response's body, or the text of an error.
func (r *reader) send(ctx context.Context, command string) string {
	match := curlCommand.FindStringSubmatch(command)
	if match == nil {
		return "not a curl command: " + command
	}
	request, err := http.NewRequestWithContext(ctx, match[1], "http://"+r.addr+match[2], nil)
	if err != nil {
		return err.Error()
	}
	response, err := (&http.Client{Timeout: 2 * time.Minute}).Do(request)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return err.Error()
	}
	return string(body)
}

// goTest checks the output of go test, and returns its error.
func (r *reader) goTest() error {
	r.t.Helper()
	require.Equal(r.t, "go test", r.next("sh"))
	out, err := try(r.t, r.dir, nil, "go", "test", "-mod=mod")
	require.Equal(r.t, stable(r.next("text")), stable(out))
	return err
}
