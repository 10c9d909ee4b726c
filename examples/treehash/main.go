// Treehash prints the SHA-256 hash of every regular file under a directory. It hashes several files
// at once, and prints the results in the format of sha256sum, sorted by path.
//
// Usage, from the root of the repository:
//
//	make demo [ARGS='[-j N] [-timeout D] [-trace] [DIR]']
//
// The flags are:
//
//	-j N
//		Hash up to N files at once. The default is GOMAXPROCS.
//	-timeout D
//		Give up after the duration D. By default there is no timeout.
//	-trace
//		Print the tree of tracing spans to standard error.
//
// The default DIR is Go's own source tree. DIR may also be a single regular file, or a symbolic
// link to a directory or a regular file. Symbolic links and special files below DIR are skipped.
//
// If a file cannot be read, treehash names the file on standard error, hashes the other files, and
// exits with status 1. After Ctrl-C or a timeout, treehash prints no hashes, and reports only why
// it stopped.
//
// Start reading at hash.go.
package main

import (
	"bufio"
	"cmp"
	"context"
	"flag"
	"fmt"
	"go/build"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/tracing"
	"github.com/cotask/cotask/trycontainer"
)

type options struct {
	dir      string
	jobs     int
	timeout  time.Duration
	trace    bool
	progress bool
}

func main() {
	var opts options
	flag.IntVar(&opts.jobs, "j", runtime.GOMAXPROCS(0), "hash `N` files at once")
	flag.DurationVar(&opts.timeout, "timeout", 0, "give up after `D` (default never)")
	flag.BoolVar(&opts.trace, "trace", false, "print the span tree to standard error")
	flag.Parse()
	if flag.NArg() > 1 || opts.jobs < 1 || opts.timeout < 0 {
		fmt.Fprintln(os.Stderr, "usage: treehash [-j N] [-timeout D] [-trace] [DIR], with N at least 1 and D not negative")
		os.Exit(2)
	}
	opts.dir = cmp.Or(flag.Arg(0), filepath.Join(build.Default.GOROOT, "src"))
	if info, err := os.Stderr.Stat(); err == nil {
		opts.progress = info.Mode()&os.ModeCharDevice != 0
	}
	if !run(opts, os.Stdout, os.Stderr) {
		os.Exit(1)
	}
}

// run reports whether every file was hashed.
func run(opts options, stdout, stderr io.Writer) bool {
	ctx, stopListening := signal.NotifyContext(context.Background(), os.Interrupt)
	if opts.trace {
		spans := tracetest.NewSpanRecorder()
		ctx = tracing.WithProvider(ctx, sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)))
		defer func() { printSpans(stderr, spans.Ended()) }()
	}

	var h hasher
	job := task.New("treehash", func(ctx context.Context) ([]trycontainer.Try[string], error) {
		work := task.New("hash tree", func(ctx context.Context) ([]trycontainer.Try[string], error) {
			return h.hashTree(ctx, opts.dir, opts.jobs)
		})
		if !opts.progress {
			return work.Await(ctx)
		}
		// The display never ends by itself: it loses the race, and is cancelled.
		return task.Race(ctx, work, task.New("show progress", func(ctx context.Context) ([]trycontainer.Try[string], error) {
			return nil, h.showProgress(ctx, stderr)
		}))
	})
	if opts.timeout > 0 {
		job.Timeout(opts.timeout)
	}
	lines, err := job.Await(ctx)
	stopListening() // so that Ctrl-C still works if standard output blocks

	out, ok := bufio.NewWriter(stdout), true
	complain := func(err error) {
		if err != nil {
			ok = false
			fmt.Fprintln(stderr, "treehash:", escaper.Replace(err.Error()))
		}
	}
	complain(err)
	for _, result := range lines {
		line, err := result.Raise()
		complain(err)
		_, _ = out.WriteString(line) // Flush reports the error
	}
	complain(out.Flush())
	return ok
}
