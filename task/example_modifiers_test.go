package task_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/task"
)

// The error of a timeout says which task was too slow.
func ExampleTask_Timeout() {
	_, err := task.NewVoid("build report", func(ctx context.Context) error {
		return task.Sleep(ctx, time.Hour)
	}).Timeout(time.Millisecond).Await(context.Background())

	fmt.Println(err)
	fmt.Println(errors.Is(err, context.DeadlineExceeded))
	// Output:
	// context deadline exceeded: task "build report" timed out after 1ms
	// true
}

// The server is busy twice, and the third attempt succeeds.
func ExampleTask_Retry() {
	attempts := 0
	connect := func(context.Context) (string, error) {
		attempts++
		if attempts < 3 {
			return "", errors.New("server is busy")
		}
		return "connected", nil
	}

	status, err := task.New("connect", connect).
		Timeout(time.Minute). // for each attempt, because it is to the left of Retry
		Retry(task.RetryPolicy{MaxAttempts: 5, InitialDelay: time.Microsecond}).
		Await(context.Background())
	fmt.Println(status, attempts, err)
	// Output: connected 3 <nil>
}

// A declined card will be declined again, so the body tells Retry not to repeat the call.
func ExamplePermanent() {
	errDeclined := errors.New("card declined")
	attempts := 0

	_, err := task.NewVoid("charge card", func(context.Context) error {
		attempts++
		return task.Permanent(errDeclined)
	}).Retry(task.RetryPolicy{MaxAttempts: 5}).Await(context.Background())

	fmt.Println("attempts:", attempts)
	fmt.Println(err, errors.Is(err, errDeclined))
	// Output:
	// attempts: 1
	// card declined true
}

// If the pricing service is down, the list price will do.
func ExampleTask_OrElse() {
	const listPrice = 100

	price, err := task.New("fetch price", func(context.Context) (int, error) {
		return 0, errors.New("connection refused")
	}).OrElse(func(err error) (int, error) {
		fmt.Println("using the list price:", err)
		return listPrice, nil
	}).Await(context.Background())

	fmt.Println(price, err)
	// Output:
	// using the list price: connection refused
	// 100 <nil>
}

// A long poll should end when its client leaves, and also when the server shuts down.
func ExampleTask_CancelOn() {
	errShutdown := errors.New("the server is shutting down")
	serverCtx, shutDown := context.WithCancelCause(context.Background())
	defer shutDown(nil)
	requestCtx := context.Background()

	_, err := task.NewVoid("long poll", func(ctx context.Context) error {
		shutDown(errShutdown) // in a real server, a signal handler would do this
		return task.Sleep(ctx, time.Hour)
	}).CancelOn(cancel.FromContext(serverCtx)).Await(requestCtx)

	fmt.Println(errors.Is(err, context.Canceled), errors.Is(err, errShutdown))
	// Output: true true
}

// The body calls an old library that takes no context. With Abandon, Await returns when the task is
// cancelled, although the call is still blocked. The late value goes to OnDiscard.
func ExampleTask_Abandon() {
	reply, discarded := make(chan string), make(chan string)
	legacyLookup := func() string { return <-reply }

	_, err := task.New("look up", func(context.Context) (string, error) {
		return legacyLookup(), nil
	}).OnDiscard(func(late string) {
		discarded <- late
	}).Abandon().Timeout(time.Millisecond).Await(context.Background())
	fmt.Println("timed out:", errors.Is(err, context.DeadlineExceeded))

	reply <- "late answer"
	fmt.Println("discarded:", <-discarded)
	// Output:
	// timed out: true
	// discarded: late answer
}

// This policy is a switch with which an operator can stop all calls to a backend. One policy can
// serve tasks of any type.
func ExampleTask_Through() {
	ctx := context.Background()
	inMaintenance := false
	unlessInMaintenance := func(ctx context.Context, call func(context.Context) error) error {
		if inMaintenance {
			return errors.New("the backend is in maintenance") // the body does not run
		}
		return call(ctx)
	}
	loadUser := func(context.Context) (string, error) { return "ada", nil }

	user, err := task.New("load user", loadUser).Through(unlessInMaintenance).Await(ctx)
	fmt.Println(user, err)

	inMaintenance = true
	_, err = task.New("load user", loadUser).Through(unlessInMaintenance).Await(ctx)
	fmt.Println(err)
	fmt.Println(errors.Is(err, task.ErrRefused))
	// Output:
	// ada <nil>
	// task not started: the backend is in maintenance
	// true
}

// A serial executor runs one task at a time, so these tasks can share a counter without a lock.
func ExampleTask_On() {
	serial := executor.NewSerial("counter")
	count := 0
	increment := func(context.Context) error {
		count++
		return nil
	}

	var tasks []*task.Task[struct{}]
	for range 100 {
		tasks = append(tasks, task.NewVoid("increment", increment).On(serial))
	}
	_, err := task.All(context.Background(), tasks...)
	fmt.Println(count, err)
	// Output: 100 <nil>
}
