// Treehash prints the SHA-256 of every regular file under a directory, as
// sha256sum does, sorted by path.
//
//	treehash [-j N] [-timeout D] [-trace] [DIR]
//
// The default directory is Go's own source tree. DIR may also be one regular file, or a
// symbolic link to either; links and special files below it are skipped. A file that cannot be read is
// named on standard error, the rest are still hashed, and the status is 1.
// After an interrupt or the timeout, it prints only the cause.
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
