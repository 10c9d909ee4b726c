package task_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/cotask/cotask/task"
)

// Each task adds a task for each subdirectory that it finds. Scoped returns when all have finished.
func ExampleScoped() {
	subdirectories := map[string][]string{
		"/":    {"/etc", "/usr"},
		"/usr": {"/usr/bin", "/usr/lib"},
	}
	var visited atomic.Int64

	err := task.Scoped(context.Background(), func(_ context.Context, s *task.Scope) error {
		var visit func(dir string)
		visit = func(dir string) {
			s.Go("visit", func(context.Context) error {
				visited.Add(1)
				for _, child := range subdirectories[dir] {
					visit(child)
				}
				return nil
			})
		}
		visit("/")
		return nil
	})
	fmt.Println(visited.Load(), err)
	// Output: 5 <nil>
}

// Two uploads are in flight, and the other three are queued until a slot is free.
func ExampleLimit() {
	network := make(chan struct{}) // the uploads cannot finish until this is closed

	err := task.Scoped(context.Background(), func(_ context.Context, s *task.Scope) error {
		for range 5 {
			s.Go("upload", func(context.Context) error {
				<-network
				return nil
			})
		}
		fmt.Printf("%+v\n", s.Stats())
		close(network)
		return nil
	}, task.Limit(2))
	fmt.Println(err)
	// Output:
	// {Running:2 Queued:3}
	// <nil>
}

// A failure does not cancel the other tasks, and Scoped returns every error. The limit of 1 only
// fixes the order of the output.
func ExampleKeepGoing() {
	err := task.Scoped(context.Background(), func(_ context.Context, s *task.Scope) error {
		s.Go("notify ada", func(context.Context) error { return errors.New("mailbox is full") })
		s.Go("notify bob", func(context.Context) error { return errors.New("no such address") })
		return nil
	}, task.KeepGoing(), task.Limit(1))
	fmt.Println(err)
	// Output: task "notify ada": mailbox is full; task "notify bob": no such address
}

// A server makes one scope for its background work, and waits for the scope at shutdown. Failures go
// to onError, and not to Wait.
func ExampleNewScope() {
	ctx := context.Background()
	onError := func(name string, err error) { fmt.Println(name, "failed:", err) }
	background := task.NewScope(ctx, onError, task.Limit(4))

	// In a request handler:
	sendMail := func(context.Context) error { return errors.New("no route to host") }
	if err := background.Submit(ctx, "send mail", sendMail); err != nil {
		fmt.Println("not submitted:", err)
	}

	// At shutdown. A real server would pass a context with a deadline.
	fmt.Println("Wait:", background.Wait(ctx))
	// Output:
	// send mail failed: no route to host
	// Wait: <nil>
}

// A submitted task gets the values of the request's context, but is not cancelled with the request.
func ExampleScope_Submit() {
	type userKey struct{}
	background := task.NewScope(context.Background(), nil, task.Limit(4))
	request, endRequest := context.WithCancel(context.WithValue(context.Background(), userKey{}, "ada"))

	err := background.Submit(request, "audit", func(ctx context.Context) error {
		<-request.Done() // so that the rest runs after the request has ended
		fmt.Println("auditing", ctx.Value(userKey{}), "with context error", ctx.Err())
		return nil
	})
	if err != nil {
		fmt.Println("not submitted:", err)
	}
	endRequest()

	fmt.Println("Wait:", background.Wait(context.Background()))
	// Output:
	// auditing ada with context error <nil>
	// Wait: <nil>
}

// The scope has room for one task in flight and one in its backlog. It refuses the third, so a
// handler could answer "503 Service Unavailable" instead of waiting.
func ExampleScope_TrySubmit() {
	ctx := context.Background()
	background := task.NewScope(ctx, nil, task.Limit(1), task.Backlog(1))
	mailServer := make(chan struct{}) // no mail can be sent until this is closed
	sendMail := func(context.Context) error {
		<-mailServer
		return nil
	}

	for range 3 {
		fmt.Println("TrySubmit:", background.TrySubmit(ctx, "send mail", sendMail))
	}

	close(mailServer)
	fmt.Println("Wait:", background.Wait(ctx))
	// Output:
	// TrySubmit: <nil>
	// TrySubmit: <nil>
	// TrySubmit: scope is full
	// Wait: <nil>
}

// The exchange rate is loaded once, and two other tasks wait for it.
func ExampleFuture() {
	prices := []int{10, 25}

	err := task.Scoped(context.Background(), func(_ context.Context, s *task.Scope) error {
		rate := task.New("load exchange rate", func(context.Context) (int, error) {
			fmt.Println("loading the rate")
			return 3, nil
		}).Start(s)

		for i := range prices {
			s.Go("convert price", func(ctx context.Context) error {
				r, err := rate.Await(ctx)
				if err != nil {
					return err
				}
				prices[i] *= r
				return nil
			})
		}
		return nil
	})
	fmt.Println(prices, err)
	// Output:
	// loading the rate
	// [30 75] <nil>
}

// A heartbeat runs for as long as the work does. Cancelling its Future does not fail the scope.
func ExampleFuture_Cancel() {
	err := task.Scoped(context.Background(), func(_ context.Context, s *task.Scope) error {
		heartbeat := task.NewVoid("heartbeat", func(ctx context.Context) error {
			<-ctx.Done() // a real heartbeat would renew a lease until then
			return ctx.Err()
		}).Start(s)
		defer heartbeat.Cancel(nil)

		fmt.Println("working")
		return nil
	})
	fmt.Println(err)
	// Output:
	// working
	// <nil>
}

// A detached task runs although the request that started it has ended.
func ExampleTask_Detach() {
	request, endRequest := context.WithCancel(context.Background())
	endRequest()

	refresh := task.New("refresh cache", func(ctx context.Context) (string, error) {
		return "refreshed", ctx.Err()
	}).Detach(request)

	// Nothing has to wait for a detached task, but its Future lets you.
	fmt.Println(refresh.Await(context.Background()))
	// Output: refreshed <nil>
}
