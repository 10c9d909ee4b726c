package taskmetrics_test

import (
	"context"
	"fmt"
	"log"

	"go.opentelemetry.io/otel"

	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/taskmetrics"
)

func ExampleWithProvider() {
	// Do this once, in main, after otel.SetMeterProvider. Derive every other context from ctx.
	ctx, err := taskmetrics.WithProvider(context.Background(), otel.GetMeterProvider())
	if err != nil {
		log.Fatal(err)
	}

	// This task adds 1 to the counter task.ended, with task.name="load user" and task.outcome="ok".
	fmt.Println(task.New("load user", func(context.Context) (string, error) { return "ada", nil }).Await(ctx))
	// Output: ada <nil>
}
