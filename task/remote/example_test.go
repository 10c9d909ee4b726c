package remote_test

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"log"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/remote"
	"github.com/cotask/cotask/task/service"
)

// startWorker serves the definitions in the background, as another process would. The function that
// it returns stops the worker and waits for it.
func startWorker(ctx context.Context, cluster *remote.Cluster, definitions ...remote.Servable) (stop func()) {
	ctx, stopServing := context.WithCancel(ctx)
	served := make(chan error)
	go func() { served <- cluster.Serve(ctx, definitions...) }()
	return func() {
		stopServing()
		if err := <-served; err != nil {
			log.Print(err)
		}
	}
}

// A worker serves a function, and a caller calls it. Both are in one process here.
func Example() {
	// Callers and workers share the definition, usually from a package that both import.
	countWords := remote.Define("count words", func(_ context.Context, text string) (int, error) {
		return len(strings.Fields(text)), nil
	})
	cluster := remote.InMemory() // in production: remote.New(natsConn)

	err := task.Scoped(context.Background(), func(ctx context.Context, workers *task.Scope) error {
		// The worker's side.
		serving, stopServing := context.WithCancel(ctx)
		defer stopServing()
		workers.Go("worker", func(context.Context) error { return cluster.Serve(serving, countWords) })

		// The caller's side.
		n, err := countWords.Task(cluster, "to be or not to be").Timeout(time.Minute).Await(ctx)
		if err != nil {
			return err
		}
		fmt.Println(n, "words")
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: 6 words
}

// A remote call is an ordinary task, so task.Map can spread a slice over the workers. The caller
// here has at most 100 calls in flight, and each worker runs at most 2 at once.
func ExampleDefinition_Task() {
	ctx, cluster := context.Background(), remote.InMemory()
	countWords := remote.Define("count words", func(_ context.Context, text string) (int, error) {
		return len(strings.Fields(text)), nil
	}, remote.Limit(2))
	stop := startWorker(ctx, cluster, countWords) // runs cluster.Serve in the background
	defer stop()

	pages := []string{"to be", "or not to be", "that is the question"}
	counts, err := task.Map(ctx, "count all", 100, pages, func(ctx context.Context, page string) (int, error) {
		return countWords.Task(cluster, page).Await(ctx)
	})
	fmt.Println(counts, err)
	// Output: [2 4 4] <nil>
}

// Cancelling a call cancels its body on the worker. The call returns only after the body has.
func ExampleDefinition_Task_cancellation() {
	cluster, started := remote.InMemory(), make(chan struct{})
	export := remote.Define("export", func(ctx context.Context, table string) (int, error) {
		close(started)
		<-ctx.Done() // a long export
		fmt.Println("worker: stopped exporting", table)
		return 0, ctx.Err()
	})
	stop := startWorker(context.Background(), cluster, export) // runs cluster.Serve in the background
	defer stop()

	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go func() {
		<-started
		cancel() // the user has gone away
	}()
	_, err := export.Task(cluster, "orders").Await(ctx)
	fmt.Println("caller: cancelled:", errors.Is(err, context.Canceled))
	// Output:
	// worker: stopped exporting orders
	// caller: cancelled: true
}

// The caller can test for a sentinel error that the body has wrapped, because the definition lists it.
func ExampleErrors() {
	errNoSuchUser := errors.New("no such user")
	findEmail := remote.Define("find email", func(_ context.Context, id int) (string, error) {
		return "", fmt.Errorf("user %d: %w", id, errNoSuchUser)
	}, remote.Errors(errNoSuchUser))

	ctx, cluster := context.Background(), remote.InMemory()
	stop := startWorker(ctx, cluster, findEmail) // runs cluster.Serve in the background
	defer stop()

	_, err := findEmail.Task(cluster, 42).Await(ctx)
	fmt.Println(err)
	fmt.Println(errors.Is(err, errNoSuchUser))
	// Output:
	// user 42: no such user
	// true
}

// During a rolling deploy, a new caller sends a field that an old worker does not know. The worker
// refuses the call, unless its definition allows unknown fields.
func ExampleAllowUnknownFields() {
	type oldRequest struct{ Name string }
	type newRequest struct{ Name, Referrer string }
	oldBody := func(_ context.Context, r oldRequest) (string, error) { return "hello, " + r.Name, nil }
	newBody := func(_ context.Context, r newRequest) (string, error) { return "hello, " + r.Name, nil }

	ctx, cluster := context.Background(), remote.InMemory()
	stop := startWorker(ctx, cluster, // runs cluster.Serve in the background
		remote.Define("strict", oldBody),
		remote.Define("lenient", oldBody, remote.AllowUnknownFields()))
	defer stop()

	request := newRequest{Name: "Ann", Referrer: "newsletter"}
	_, err := remote.Define("strict", newBody).Task(cluster, request).Await(ctx)
	fmt.Println("refused:", errors.Is(err, remote.ErrEncoding))
	fmt.Println(remote.Define("lenient", newBody).Task(cluster, request).Await(ctx))
	// Output:
	// refused: true
	// hello, Ann <nil>
}

// JSON cannot carry a complex number, so this definition uses encoding/gob.
func ExampleCodec() {
	marshal := func(v any) ([]byte, error) {
		var b bytes.Buffer
		err := gob.NewEncoder(&b).Encode(v)
		return b.Bytes(), err
	}
	unmarshal := func(b []byte, v any) error { return gob.NewDecoder(bytes.NewReader(b)).Decode(v) }
	square := remote.Define("square", func(_ context.Context, z complex128) (complex128, error) {
		return z * z, nil
	}, remote.Codec(marshal, unmarshal))

	ctx, cluster := context.Background(), remote.InMemory()
	stop := startWorker(ctx, cluster, square) // runs cluster.Serve in the background
	defer stop()

	fmt.Println(square.Task(cluster, 1+2i).Await(ctx))
	// Output: (-3+4i) <nil>
}

// The worker crashes in the middle of a payment. The payment may have gone through, so the error
// tells Retry not to repeat the call.
func ExampleLosable() {
	// A real test would keep the default lease, and run under testing/synctest.
	cluster := remote.InMemory(remote.Lease(100 * time.Millisecond))
	doomed, lose := remote.Losable(context.Background())
	charge := remote.Define("charge", func(_ context.Context, cents int) (string, error) {
		lose() // the process dies here
		return fmt.Sprintf("charged %d cents", cents), nil
	})
	stop := startWorker(doomed, cluster, charge) // runs cluster.Serve in the background
	defer stop()

	_, err := charge.Task(cluster, 999).Await(context.Background())
	fmt.Println("worker lost:", errors.Is(err, remote.ErrWorkerLost))
	fmt.Println("permanent:", task.IsPermanent(err))
	// Output:
	// worker lost: true
	// permanent: true
}

// The first worker crashes while it renders a page. Rendering is safe to repeat, so the call goes to
// the worker that replaces it, and the caller sees no error.
func ExampleIdempotent() {
	ctx, cluster := context.Background(), remote.InMemory(remote.Lease(100*time.Millisecond))
	doomed, lose := remote.Losable(ctx)
	var runs atomic.Int32
	render := remote.Define("render", func(_ context.Context, title string) (string, error) {
		if runs.Add(1) == 1 {
			lose() // the first worker's process dies here
		}
		return "<h1>" + title + "</h1>", nil
	}, remote.Idempotent())

	call := render.Task(cluster, "Hello").Detach(ctx)

	// Serve returns when its worker is lost. Another worker then takes over.
	if err := cluster.Serve(doomed, render); err != nil {
		log.Fatal(err)
	}
	stop := startWorker(ctx, cluster, render) // runs cluster.Serve in the background
	defer stop()

	fmt.Println(call.Await(ctx))
	fmt.Println("runs:", runs.Load())
	// Output:
	// <h1>Hello</h1> <nil>
	// runs: 2
}

// A worker runs as one part of a service. The service starts the next part once the worker is ready,
// and gives the worker a minute to finish its calls when it stops.
func ExampleCluster_Worker() {
	cluster := remote.InMemory()
	shout := remote.Define("shout", func(_ context.Context, text string) (string, error) {
		return strings.ToUpper(text), nil
	})
	worker := cluster.Worker("shouter", shout)
	worker.Grace = time.Minute

	ctx, shutDown := context.WithCancel(context.Background()) // in a program: signal.NotifyContext
	defer shutDown()
	client := service.Part{Name: "client", Run: func(ctx context.Context, _ func()) error {
		defer shutDown()
		fmt.Println(shout.Task(cluster, "hello").Await(ctx))
		return nil
	}}

	fmt.Println("stopped:", service.Run(ctx, worker, client))
	// Output:
	// HELLO <nil>
	// stopped: <nil>
}
