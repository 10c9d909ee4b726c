package taskdebug_test

import (
	"context"
	"fmt"

	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/taskdebug"
)

func ExampleMonitor_Snapshot() {
	ctx, monitor := taskdebug.Watch(context.Background())

	_, _ = task.NewVoid("serve page", func(context.Context) error {
		for _, live := range monitor.Snapshot().Tasks {
			fmt.Println(live.Name, "is", live.State)
		}
		return nil
	}).Await(ctx)
	// Output: serve page is running
}
