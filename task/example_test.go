package task_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/task"
)

// This example loads the two halves of a page at the same time. The recommendations are optional,
// so their task has a fallback.
func Example() {
	ctx := context.Background()

	user := task.New("load user", func(context.Context) (string, error) {
		return "ada", nil
	}).Timeout(time.Minute)

	recommended := task.New("load recommendations", func(context.Context) ([]string, error) {
		return nil, errors.New("connection refused")
	}).OrElse(func(error) ([]string, error) {
		return []string{"bestsellers"}, nil
	})

	// Nothing has run yet. Join runs both tasks, and returns when both have stopped.
	if err := task.Join(ctx, user, recommended); err != nil {
		fmt.Println("cannot show the page:", err)
		return
	}
	fmt.Println(user.Value(), recommended.Value())
	// Output: ada [bestsellers]
}

// Making a task runs nothing. Await runs it, on the calling goroutine.
func ExampleTask_Await() {
	count := task.New("count orders", func(context.Context) (int, error) {
		fmt.Println("counting")
		return 3, nil
	})
	fmt.Println("task made")

	n, err := count.Await(context.Background())
	fmt.Println(n, err)
	// Output:
	// task made
	// counting
	// 3 <nil>
}

// Recv is a channel receive that a cancellation can interrupt.
func ExampleRecv() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	events := make(chan string, 1)
	events <- "order placed"

	event, _, err := task.Recv(ctx, events)
	fmt.Println(event, err)

	stop()
	_, _, err = task.Recv(ctx, events)
	fmt.Println(err)
	// Output:
	// order placed <nil>
	// context canceled
}

// The executor runs one task at a time. The reader blocks in code that cotask knows nothing about,
// so it uses Blocking to let the writer run. Without Blocking, the two could deadlock.
func ExampleBlocking() {
	serial := executor.NewSerial("worker")
	pipe := make(chan string)

	reader := task.NewVoid("read", func(ctx context.Context) error {
		return task.Blocking(ctx, func() error {
			fmt.Println("read:", <-pipe)
			return nil
		})
	}).On(serial)
	writer := task.NewVoid("write", func(ctx context.Context) error {
		return task.Send(ctx, pipe, "hello")
	}).On(serial)

	fmt.Println(task.Join(context.Background(), reader, writer))
	// Output:
	// read: hello
	// <nil>
}
