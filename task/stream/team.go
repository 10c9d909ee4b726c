package stream

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/promise"
	"github.com/cotask/cotask/task/tracing"
)

// A team is goroutines that one owner starts and joins. Unlike in a scope, a failure
// cancels only what the owner chooses, and each member can have a context of its own.
type team struct {
	site      promise.Site // the owner's; a member that is still queued is withdrawn when it ends
	on        executor.Executor
	lobby     promise.Lobby
	unsettled atomic.Int64 // this and present count the owner too, until it joins
	present   atomic.Int64
	owner     promise.Waiter
	failures  promise.Failures
}

func newTeam(site promise.Site) *team {
	t := &team{site: site, on: promise.CurrentExecutor()}
	t.lobby.Init(site.Context())
	t.unsettled.Store(1)
	t.present.Store(1)
	return t
}

// A member is the promise.Job of one of a team.
type member struct {
	promise.Binding
	team   *team
	task   promise.Runnable
	site   promise.Site
	tracer *promise.Tracer
	ended  func(ok bool) // may be nil
}

// start runs a task that has been claimed. When it has settled, its failure is recorded
// and ended is called.
func (t *team) start(task promise.Runnable, site promise.Site, ended func(ok bool)) {
	t.unsettled.Add(1)
	t.enter()
	m := &member{team: t, task: task, site: site, tracer: site.Tracer(tracing.Global()), ended: ended}
	m.Init(m, t.on)
	m.Start(&t.lobby)
}

// help is start for work that is part of the owner's task, and so has no span.
func (t *team) help(site promise.Site, work func(context.Context) error, ended func(ok bool)) {
	p := claimed(t.site.Frame().Name(), work)
	p.Frame().MakeAnonymous()
	t.start(p, site, ended)
}

func claimed(name string, body func(context.Context) error) *promise.Promise[struct{}] {
	p := promise.New[struct{}]()
	p.InitVoid(name, body)
	p.Frame().MakePiecemeal()
	p.Frame().Claim()
	return p
}

func (m *member) Context() context.Context { return m.site.Context() }
func (m *member) Frame() *promise.Frame    { return m.task.Frame() }
func (m *member) Run()                     { m.task.Run(&m.site, m.tracer) }
func (m *member) Skip(why error)           { m.task.Skip(&m.site, why) }

func (m *member) Settled() {
	t, o := m.team, m.task.Outcome()
	t.record(m.Context(), o)
	if m.ended != nil {
		m.ended(o.Err() == nil)
	}
	if t.unsettled.Add(-1) == 0 {
		t.owner.Queue()
	}
}

func (m *member) Released() { m.team.leave() }

// enter makes join wait until leave is called. Somebody else must still be present.
func (t *team) enter() { t.present.Add(1) }

func (t *team) leave() {
	if t.present.Add(-1) == 0 {
		t.owner.Wake()
	}
}

// record keeps what is real of the outcome of something that ran under ctx.
func (t *team) record(ctx context.Context, o promise.Outcome) {
	t.failures.Add(ctx, promise.Real(o, t.site.Context(), ctx))
}

// join waits for every member. Call it once. If a hook panics, it calls stop.
func (t *team) join(stop func()) {
	defer t.lobby.Close()
	t.unsettled.Add(-1)
	t.leave()
	t.owner.Join(&t.site, promise.OpJoin, stop)
}

// result returns the real failures, or else the cancellation. It raises a panic.
func (t *team) result() error {
	_, err := t.failures.Outcome(t.site.Context()).Raise()
	return cmp.Or(err, cancel.Err(t.site.Context()))
}

var errStageFailed = errors.New("another part of the stream has failed")

// cancellable returns a site below s that stop cancels. It needs no other release, as
// every context of a stream's task ends with the loop.
func cancellable(s promise.Site) (below promise.Site, stop func()) {
	region := new(promise.Region)
	return region.Open(&s), func() { region.Signal().Cancel(errStageFailed) }
}
