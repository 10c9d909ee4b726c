package service_test

import (
	"context"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/service"
)

// A Goexit cancels the service's scope, which would withdraw an ordinary task that is queued for an executor.
func TestPartsAreStoppedOnAnExecutorAfterAGoexit(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		stopped := false
		earlier := service.Part{Name: "earlier", Stop: func(context.Context) error { stopped = true; return nil }}
		exiting := service.Part{Name: "exiting", Run: func(context.Context, func()) error { runtime.Goexit(); return nil }}
		run := task.NewVoid("service", func(ctx context.Context) error { return service.Run(ctx, earlier, exiting) })

		testkit.Logs(t)
		task.AllTry(ctx, run.On(executor.NewSerial("serial")))
		assert.True(t, run.Result().Unwound())
		assert.True(t, stopped)
	})
}
