package task_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/task"
)

// mirror answers with its name after a delay.
func mirror(name string, delay time.Duration) *task.Task[string] {
	return task.New(name, func(ctx context.Context) (string, error) { return name, task.Sleep(ctx, delay) })
}

func mirrorThatIsDown() *task.Task[string] {
	return task.New("down", func(context.Context) (string, error) { return "", errors.New("connection refused") })
}

func ExampleJoin() {
	user := task.New("load user", func(context.Context) (string, error) { return "ada", nil })
	orders := task.New("count orders", func(context.Context) (int, error) { return 3, nil })

	if err := task.Join(context.Background(), user, orders); err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(user.Value(), orders.Value())
	// Output: ada 3
}

// The failure cancels the slow task, whose "context canceled" is not reported.
func ExampleAll() {
	fmt.Println(task.All(context.Background(), mirror("slow", time.Hour), mirrorThatIsDown()))
	// Output: [] connection refused
}

func ExampleAllTry() {
	fmt.Println(task.AllTry(context.Background(), mirror("up", 0), mirrorThatIsDown()))
	// Output: [up error: connection refused]
}

func ExampleMap() {
	fmt.Println(task.Map(context.Background(), "parse", 2, []string{"1", "2", "3"},
		func(_ context.Context, text string) (int, error) { return strconv.Atoi(text) }))
	// Output: [1 2 3] <nil>
}

func ExampleRace() {
	fmt.Println(task.Race(context.Background(), mirror("far", time.Hour), mirror("near", 0)))
	// Output: near <nil>
}

func ExampleAny() {
	fmt.Println(task.Any(context.Background(), mirrorThatIsDown(), mirror("up", 0)))
	// Output: up <nil>
}

func ExampleQuorum() {
	acks, err := task.Quorum(context.Background(), 2, mirror("a", 0), mirror("b", time.Hour), mirror("c", 0))
	fmt.Println(len(acks), err)
	// Output: 2 <nil>
}

func ExampleHedge() {
	fmt.Println(task.Hedge(context.Background(), time.Millisecond, mirror("stalled", time.Hour), mirror("spare", 0)))
	// Output: spare <nil>
}

func ExampleTask_Timeout() {
	_, err := mirror("slow", time.Hour).Timeout(time.Millisecond).Await(context.Background())
	fmt.Println(errors.Is(err, context.DeadlineExceeded))
	// Output: true
}

func ExampleTask_Retry() {
	attempts := 0
	fmt.Println(task.New("connect", func(context.Context) (int, error) {
		attempts++
		if attempts < 3 {
			return 0, errors.New("busy")
		}
		return attempts, nil
	}).Retry(task.RetryPolicy{MaxAttempts: 5, InitialDelay: time.Microsecond}).Await(context.Background()))
	// Output: 3 <nil>
}

func ExampleTask_OrElse() {
	fmt.Println(mirrorThatIsDown().OrElse(func(error) (string, error) { return "cached", nil }).Await(context.Background()))
	// Output: cached <nil>
}

func ExampleTask_On() {
	serial, count := executor.NewSerial("counter"), 0
	var tasks []*task.Task[struct{}]
	for range 100 {
		tasks = append(tasks, task.NewVoid("add", func(context.Context) error { count++; return nil }).On(serial))
	}
	_, err := task.All(context.Background(), tasks...)
	fmt.Println(count, err)
	// Output: 100 <nil>
}

func ExampleScoped() {
	err := task.Scoped(context.Background(), func(ctx context.Context, s *task.Scope) error {
		early := mirror("started early", 0).Start(s)
		answer, err := early.Await(ctx)
		s.Go("print", func(context.Context) error { fmt.Println(answer); return nil })
		return err
	})
	fmt.Println(err)
	// Output:
	// started early
	// <nil>
}

func ExampleNewScope() {
	ctx := context.Background()
	background := task.NewScope(ctx, func(name string, err error) { fmt.Println(name, "failed:", err) }, task.Limit(4))

	if err := background.Submit(ctx, "send mail", func(context.Context) error { return errors.New("no route") }); err != nil {
		fmt.Println(err)
	}
	fmt.Println(background.Wait(ctx))
	// Output:
	// send mail failed: no route
	// <nil>
}

// The cleanup has a live context, though the task's has timed out.
func ExampleDefer() {
	_, _ = task.NewVoid("migrate", func(ctx context.Context) error {
		task.Defer(ctx, time.Minute, func(ctx context.Context) error {
			fmt.Println("unlocking:", ctx.Err())
			return nil
		})
		return task.Sleep(ctx, time.Hour)
	}).Timeout(time.Millisecond).Await(context.Background())
	// Output: unlocking: <nil>
}
