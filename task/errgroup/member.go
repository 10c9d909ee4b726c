package errgroup

import (
	"context"
	"fmt"
	"path"
	"reflect"
	"runtime"
	"sync"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/failure/report"
	"github.com/cotask/cotask/internal/failure/unwind"
	"github.com/cotask/cotask/internal/observe/watched"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/promise"
)

// A member is one function with its task, in one allocation. It is its own sched.Owner.
type member struct {
	job     sched.Job
	frame   sched.Frame
	promise promise.TaskPromise[struct{}]

	group   *Group
	f       func() error
	limit   *sched.Limit     // the group's, when the function was added
	ambient *watched.Ambient // nil unless hooks or a tracer watch it
}

// newMember must be called by Go or TryGo, whose caller it is named after.
func (g *Group) newMember(f func() error) *member {
	m := &member{group: g, f: f, limit: g.limit}
	ctx, captured := g.adopted, g.ctx
	if g.ctx == nil {
		ctx, captured = g.zeroContext()
	}
	name := "errgroup" // finding the caller takes longer than all the rest
	if at := sched.Locate(ctx); at.Hooks() != nil || at.Tracer() != nil {
		var pc [1]uintptr
		runtime.Callers(3, pc[:])
		name, m.ambient = nameAt(pc[0]), &watched.Ambient{Context: &m.frame, Owner: m, Captured: captured}
	}
	m.promise.InitVoid(name, m.call)
	t := sched.TaskOf(&m.promise)
	t.Code = reflect.ValueOf(f).Pointer()
	t.Claim("errgroup.Go", &m.frame)
	m.job.Task, m.job.Context, m.job.Owner, m.job.KeepsLabels = t, ctx, m, true
	return m
}

// zeroContext returns the context that a zero Group's function begins under, and the one that it
// may have captured.
func (g *Group) zeroContext() (ctx, captured context.Context) {
	task := callingTask()
	if task == nil {
		return context.Background(), nil
	}
	if sibling, ok := task.Owner.(*member); ok && sibling.group == g {
		return sibling.job.Context, task.Captured
	}
	return task.Adopt(context.Background()), task.Captured
}

// callingTask returns the innermost task of the calling goroutine, or nil if that is not known.
func callingTask() *watched.Ambient {
	task, running := watched.CurrentAmbient(), watched.RunningTask()
	if running != nil && (task == nil || sched.Locate(task.Context).Task() != running) {
		return &watched.Ambient{Context: running}
	}
	return task
}

// names has an entry for each call of Go in the program that has been observed.
var names sync.Map

func nameAt(pc uintptr) string {
	name, ok := names.Load(pc)
	if !ok {
		call, _ := runtime.CallersFrames([]uintptr{pc}).Next()
		name, _ = names.LoadOrStore(pc, fmt.Sprintf("%s %s:%d", path.Base(call.Function), path.Base(call.File), call.Line))
	}
	return name.(string)
}

func (m *member) start() {
	m.group.running.Add(1)
	m.job.Start(executor.Default(), nil)
}

func (m *member) call(context.Context) error {
	if m.ambient != nil {
		m.ambient.Enter()
		defer m.ambient.Leave()
	}
	return m.f()
}

// Settled implements sched.Owner. The span has ended by now, so the cancellation that an error
// causes cannot make that error look like an echo.
func (m *member) Settled(job *sched.Job) {
	switch err := job.Task.Err; {
	case unwind.IsPanic(err):
		report.Crash(err)
	case err != nil && err != unwind.Goexit: // runtime.Goexit is no error here
		m.group.fail(err)
	}
	if m.limit != nil {
		m.limit.Take(-1)
	}
	m.group.running.Done()
}
