package taskdebug_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime/pprof"
	"strings"
	"time"

	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/taskdebug"
	"github.com/cotask/cotask/task/tasksync"
)

// A service mounts the monitor on its private admin server, and runs its tasks under the context
// that Watch returns.
func ExampleWatch() {
	ctx, monitor := taskdebug.Watch(context.Background())
	admin := http.NewServeMux()
	admin.Handle("/debug/tasks", monitor)

	_, _ = task.NewVoid("load user", func(context.Context) error { return nil }).Await(ctx)

	// A browser would get a page. This request asks for text, as you might with curl.
	response := httptest.NewRecorder()
	admin.ServeHTTP(response, httptest.NewRequestWithContext(ctx, http.MethodGet, "/debug/tasks?format=text", nil))
	fmt.Println(response.Code, strings.Contains(response.Body.String(), `name "load user": 1 ended`))
	// Output: 200 true
}

// A snapshot lists the live tasks, and says what each task is doing.
func ExampleMonitor_Snapshot() {
	ctx, monitor := taskdebug.Watch(context.Background())

	user := task.NewVoid("load user", func(context.Context) error {
		states := map[string]taskdebug.State{}
		for _, live := range monitor.Snapshot().Tasks {
			states[live.Name] = live.State
		}
		fmt.Println("serve page is", states["serve page"])
		fmt.Println("load user is", states["load user"])
		return nil
	})
	_, _ = task.New("serve page", user.Await).Await(ctx)
	// Output:
	// serve page is parked
	// load user is running
}

// The monitor reports a deadlock as a finding. Here a task holds a lock while it awaits a child
// that needs the same lock.
func ExampleFinding() {
	ctx, monitor := taskdebug.Watch(context.Background())
	ctx, cancel := context.WithCancel(ctx)

	var account tasksync.Mutex
	audit := task.NewVoid("audit", func(ctx context.Context) error {
		if err := account.Lock(ctx); err != nil {
			return err
		}
		defer account.Unlock()
		return nil
	})
	transfer := task.NewVoid("transfer", func(ctx context.Context) error {
		if err := account.Lock(ctx); err != nil {
			return err
		}
		defer account.Unlock()
		_, err := audit.Await(ctx)
		return err
	})

	// A watchdog polls the monitor, and cancels the tasks once it has reported them.
	go func() {
		defer cancel()
		for {
			if findings := monitor.Snapshot().Findings; len(findings) > 0 {
				fmt.Printf("%s in task %q\n", findings[0].Kind, findings[0].Task)
				return
			}
			time.Sleep(time.Millisecond)
		}
	}()
	_, _ = transfer.Await(ctx)
	// Output: cycle in task "audit"
}

// Failures that differ only in numbers and IDs are counted as one kind.
func ExampleFailure() {
	ctx, monitor := taskdebug.Watch(context.Background())

	for _, order := range []int{1041, 1042, 1043} {
		_, _ = task.NewVoid("charge", func(context.Context) error {
			return fmt.Errorf("order %d: card declined", order)
		}).Await(ctx)
	}

	for _, f := range monitor.Snapshot().Failures {
		fmt.Printf("%s failed %d times: %s\n", f.Task, f.Count, f.Message)
		fmt.Println("for example:", f.Example.Error)
	}
	// Output:
	// charge failed 3 times: order #: card declined
	// for example: order 1041: card declined
}

// Records that are logged with a task's context say which task logged them.
func ExampleLogHandler() {
	text := slog.NewTextHandler(os.Stdout, &slog.HandlerOptions{
		// The time and the task's ID differ from run to run, so this example leaves them out.
		ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
			if a.Key == slog.TimeKey || a.Key == "task.id" {
				return slog.Attr{}
			}
			return a
		},
	})
	logger := slog.New(taskdebug.LogHandler(text))

	_, _ = task.NewVoid("load user", func(ctx context.Context) error {
		logger.InfoContext(ctx, "cache miss", "user", 42)
		return nil
	}).Await(context.Background())
	// Output: level=INFO msg="cache miss" user=42 task.name="load user"
}

// Under Profile, the goroutine that runs a task has the task's name as a pprof label.
func ExampleProfile() {
	ctx := taskdebug.Profile(context.Background())

	_, _ = task.NewVoid("resize image", func(context.Context) error {
		var profile strings.Builder
		err := pprof.Lookup("goroutine").WriteTo(&profile, 1)
		fmt.Println(strings.Contains(profile.String(), `"task":"resize image"`))
		return err
	}).Await(ctx)
	// Output: true
}
