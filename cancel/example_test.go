package cancel_test

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/cotask/cotask/cancel"
)

// A Source cancels work for a second reason, beside the work's own context. The error says both that
// the work was cancelled and why.
func Example() {
	shutdown := cancel.NewSource()
	ctx, release := cancel.Merge(context.Background(), shutdown.Token())
	defer release()

	errDraining := errors.New("server is draining")
	shutdown.Cancel(errDraining)

	err := cancel.Err(ctx)
	fmt.Println(err)
	fmt.Println(errors.Is(err, context.Canceled), errors.Is(err, errDraining))
	// Output:
	// context canceled: server is draining
	// true true
}

// errors.Is finds a cancellation anywhere in an error. Is asks whether the error is nothing but the
// cancellation, so a real failure is not ignored by mistake.
func ExampleIs() {
	ctx, stop := context.WithCancel(context.Background())
	stop()

	echo := fmt.Errorf("load user: %w", ctx.Err())
	fmt.Println("only the cancellation:", errors.Is(echo, context.Canceled), cancel.Is(ctx, echo))

	mixed := errors.Join(ctx.Err(), errors.New("rollback failed"))
	fmt.Println("with a real failure:", errors.Is(mixed, context.Canceled), cancel.Is(ctx, mixed))
	// Output:
	// only the cancellation: true true
	// with a real failure: true false
}

// Closing a pipe or a connection interrupts a Read, but the error of that Read does not mention the
// context. Echo marks the error as a result of the cancellation.
func ExampleEcho() {
	ctx, stop := context.WithCancel(context.Background())
	reader, _ := io.Pipe()
	context.AfterFunc(ctx, func() { _ = reader.Close() })
	stop()

	_, err := io.ReadAll(reader)
	fmt.Println("recognised before Echo:", cancel.Is(ctx, err))

	err = cancel.Echo(ctx, err)
	fmt.Println("recognised after Echo:", cancel.Is(ctx, err))
	fmt.Println("still the pipe's error:", errors.Is(err, io.ErrClosedPipe))
	// Output:
	// recognised before Echo: false
	// recognised after Echo: true
	// still the pipe's error: true
}

// ctx.Err leaves out the cause of a cancellation, and context.Cause does not match
// context.Canceled. The error from Err has both.
func ExampleErr() {
	errQuota := errors.New("quota exceeded")
	ctx, stop := context.WithCancelCause(context.Background())
	stop(errQuota)

	err := cancel.Err(ctx)
	fmt.Println(err)
	fmt.Println(errors.Is(err, context.Canceled), errors.Is(err, errQuota))
	// Output:
	// context canceled: quota exceeded
	// true true
}

// Merge and FromContext make work stop when either of two contexts is cancelled. Here a request is
// stopped by its server's context, while the request's own context is still live.
func ExampleMerge() {
	server, stopServer := context.WithCancelCause(context.Background())
	request, endRequest := context.WithCancel(context.Background())
	defer endRequest()

	ctx, release := cancel.Merge(request, cancel.FromContext(server))
	defer release()

	stopServer(errors.New("server is shutting down"))
	<-ctx.Done()
	fmt.Println("merged:", cancel.Err(ctx))
	fmt.Println("request:", cancel.Err(request))
	// Output:
	// merged: context canceled: server is shutting down
	// request: <nil>
}

// OnCancel connects a token to code that is stopped by a call and takes no context, such as a
// subscription.
func ExampleToken_OnCancel() {
	shutdown := cancel.NewSource()
	unsubscribed := make(chan struct{})
	stop := shutdown.Token().OnCancel(func(err error) {
		fmt.Println("unsubscribing:", err)
		close(unsubscribed)
	})
	defer stop()

	shutdown.Cancel(errors.New("server is draining"))
	<-unsubscribed // the function runs in its own goroutine
	// Output: unsubscribing: context canceled: server is draining
}
