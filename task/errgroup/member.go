package errgroup

import (
	"context"
	"fmt"
	"path"
	"runtime"
	"sync"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/promise"
)

// A member is one function with its task, in one allocation, and its own sched.Owner.
type member struct {
	sched.Job
	frame   sched.Frame
	promise promise.TaskPromise[struct{}]
	group   *Group
	placed  bool           // it counts towards the limit
	ambient *sched.Ambient // nil unless it is observed
}

// newMember must be called by Go or TryGo, whose caller it is named after.
func (g *Group) newMember(f func() error) *member {
	m, captured := &member{group: g}, g.ctx
	m.Site = &g.site
	if g.ctx == nil {
		m.Site, captured = g.zeroSite()
	}
	name := "errgroup" // finding the caller takes longer than all the rest
	if m.Site.Observed() {
		var pc [1]uintptr
		runtime.Callers(3, pc[:])
		name, m.ambient = nameAt(pc[0]), &sched.Ambient{Task: &m.frame, Owner: m, Captured: captured}
	}
	m.promise.InitPlain(name, f)
	m.Task, m.Owner, m.frame.Kind = m.promise.Runnable(), m, sched.Fatal
	m.InheritsLabels = true
	m.Task.Core().ClaimOwn(&m.frame)
	return m
}

var nowhere = sched.Locate(context.Background())

// zeroSite returns where a zero Group's function begins, and the context that it may have captured.
func (g *Group) zeroSite() (*sched.Site, context.Context) {
	a := sched.CurrentAmbient()
	if a == nil {
		return &nowhere, nil
	}
	if sibling, ok := a.Owner.(*member); ok && sibling.group == g {
		return sibling.Site, a.Captured
	}
	return new(a.Adopt(context.Background())), a.Captured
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
	m.Prepare(executor.Default(), false)
	m.Start()
}

// Arrived implements sched.Host.
func (m *member) Arrived() {
	if m.ambient != nil {
		m.ambient.Enter()
	}
}

// Settled implements sched.Owner. The span has ended by now, so the cancellation that an error
// causes cannot make that error look like an echo.
func (m *member) Settled(*sched.Job) {
	if m.ambient != nil {
		m.ambient.Leave()
	}
	if o := m.Task.Outcome(); o.Unwound() { // a Goexit, which is no error here
		m.group.leave(m, nil)
	} else {
		m.group.leave(m, o.Err())
	}
}
