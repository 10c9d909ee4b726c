package promise_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cotask/cotask/promise"
	"github.com/cotask/cotask/task"
)

// A Promise lets you wait for an API that reports its result to a callback.
func Example() {
	// lookUp stands for a library that calls back on a goroutine of its own.
	lookUp := func(_ string, callback func(addr string, err error)) {
		go callback("192.0.2.1", nil)
	}

	result := promise.New[string]()
	lookUp("example.test", func(addr string, err error) {
		if err != nil {
			result.Reject(err)
			return
		}
		result.Resolve(addr)
	})
	fmt.Println(result.Await(context.Background()))
	// Output: 192.0.2.1 <nil>
}

// Only the first call of Resolve or Reject counts. So a client's "reply" and "connection closed"
// callbacks can both settle the same promise, without coordinating.
func ExamplePromise_Reject() {
	reply := promise.New[string]()

	fmt.Println("rejected:", reply.Reject(errors.New("connection closed")))
	fmt.Println("resolved:", reply.Resolve("a late reply"))

	_, err := reply.Await(context.Background())
	fmt.Println(err)
	// Output:
	// rejected: true
	// resolved: false
	// connection closed
}

// A caller that gives up does not affect the promise. Later callers still get the result.
func ExamplePromise_Await() {
	config := promise.New[string]()

	impatient, cancel := context.WithCancel(context.Background())
	cancel()
	_, err := config.Await(impatient)
	fmt.Println("first caller:", err)

	config.Resolve("version 7")
	version, err := config.Await(context.Background())
	fmt.Println("second caller:", version, err)
	// Output:
	// first caller: context canceled
	// second caller: version 7 <nil>
}

// These hooks report the start and the end of every task under a context, however deeply nested.
func ExampleWithHooks() {
	ctx := promise.WithHooks(context.Background(), promise.Hooks{
		Start: func(ctx context.Context, t promise.Info) context.Context {
			fmt.Printf("start %q at depth %d\n", t.Name, t.Depth)
			return ctx
		},
		Finish: func(_ context.Context, t promise.Info, err error) {
			fmt.Printf("finish %q: %v\n", t.Name, err)
		},
	})

	user := task.New("load user", func(context.Context) (string, error) {
		return "", errors.New("no such user")
	})
	_, _ = task.New("render page", user.Await).Await(ctx)
	// Output:
	// start "render page" at depth 1
	// start "load user" at depth 2
	// finish "load user": no such user
	// finish "render page": no such user
}

// The Retry and Fallback hooks see failures that the caller of a task never sees.
func ExampleHooks() {
	ctx := promise.WithHooks(context.Background(), promise.Hooks{
		Retry: func(_ context.Context, t promise.Info, attempt int, err error) {
			fmt.Printf("%s: attempt %d failed: %v\n", t.Name, attempt, err)
		},
		Fallback: func(_ context.Context, t promise.Info, err error) {
			fmt.Printf("%s: using the fallback: %v\n", t.Name, err)
		},
	})

	price := task.New("fetch price", func(context.Context) (int, error) {
		return 0, errors.New("backend is down")
	}).
		Retry(task.RetryPolicy{MaxAttempts: 2, InitialDelay: time.Millisecond}).
		OrElse(func(error) (int, error) { return 100, nil })
	fmt.Println(price.Await(ctx))
	// Output:
	// fetch price: attempt 1 failed: backend is down
	// fetch price: using the fallback: backend is down
	// 100 <nil>
}
