package stream

import (
	"cmp"
	"context"
	"errors"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/lazyctx"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/promise"
	"github.com/cotask/cotask/task"
)

// A team is goroutines that one owner starts and joins. Unlike in a scope, a failure
// cancels only what the owner chooses, and each member can have a context of its own.
type team struct {
	site     sched.Site // the owner's
	on       executor.Executor
	group    sched.Group
	failures sched.Failures
}

func newTeam(site sched.Site) *team {
	t := &team{site: site, on: sched.CurrentExecutor()}
	t.group.Open(site, true)
	t.group.Hold()
	return t
}

// A member is the job of one of a team.
type member struct {
	sched.Job
	team  *team
	site  sched.Site
	ended func(ok bool) // may be nil
}

// start runs a task that has been claimed. When it has settled, its failure is recorded
// and ended is called.
func (t *team) start(task sched.Runnable, site sched.Site, ended func(ok bool)) {
	t.group.Add()
	m := &member{team: t, site: site, ended: ended}
	m.Task, m.Site, m.Owner, m.Group = task, &m.site, m, &t.group
	m.Prepare(t.on, false)
	m.Start()
}

// help is start for work that is part of the owner's task, and so has no span.
func (t *team) help(site sched.Site, work func(context.Context) error, ended func(ok bool)) {
	p := claimed(t.site.Frame().Name(), work)
	p.Core().Frame().Kind |= sched.Anonymous
	t.start(p, site, ended)
}

func claimed(name string, body func(context.Context) error) sched.Runnable {
	t := task.NewVoid(name, body).Promise().Runnable()
	t.Core().Claim(name, &sched.Frame{Kind: sched.Piecemeal})
	return t
}

func (m *member) Settled(*sched.Job) {
	o := m.Task.Outcome()
	if m.team.record(m.Context(), o); m.ended != nil {
		m.ended(o.Err() == nil)
	}
}

// record keeps what is real of the outcome of something that ran under ctx.
func (t *team) record(ctx context.Context, o sched.Outcome) {
	t.failures.Add(ctx, sched.Real(o, t.site.Context(), ctx))
}

// join waits for every member. Call it once.
func (t *team) join() {
	defer t.group.Close()
	t.group.Unhold()
	t.group.Join(t.site, promise.OpJoin)
}

// result returns the real failures, or else the cancellation. It raises a panic.
func (t *team) result() error {
	_, err := t.failures.Outcome(t.site.Context()).Raise()
	return cmp.Or(err, cancel.Err(t.site.Context()))
}

var errStageFailed = errors.New("another part of the stream has failed")

// cancellable returns a site below s that stop cancels. It needs no other release, as
// every context of a stream's task ends with the loop.
func cancellable(s sched.Site) (below sched.Site, stop func()) {
	region := new(sched.Region)
	region.Open(&s)
	return region.Site(), func() { region.Cancel(lazyctx.Because(errStageFailed)) }
}
