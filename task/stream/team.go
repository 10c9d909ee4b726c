package stream

import (
	"context"
	"errors"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/always"
	"github.com/cotask/cotask/internal/cancelerr"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/promise"
	"github.com/cotask/cotask/trycontainer"
)

// A team is the group of one stage. Cancelling it stops the stage's inputs, and whatever they
// then return of that is an echo. Unlike in a scope, a failure cancels only what the stage chooses.
type team struct {
	sched.Group
	on       executor.Executor
	filters  bool          // a value that it discards has been seen, and is not lost
	cleanUps []func(*team) // they run in order, once every job has ended
}

var stageEnded = sched.Because(errors.New("another part of the stream has failed or ended"))

// lead calls body with a new team, unless ctx is cancelled, and waits for its jobs. It returns
// the real failures or else the cancellation of ctx, or raises a panic.
//
// A panic in body passes through, since that may be a loop's, and the failures are then logged.
func lead(ctx context.Context, body func(*team) error, cleanUp ...func(*team)) error {
	t := &team{on: sched.CurrentExecutor(), cleanUps: cleanUp}
	t.Open(sched.Locate(ctx), false)
	t.Hold()
	returned := false
	defer func() {
		if !returned {
			t.Failures().Log(ctx)
		}
	}()
	t.run(body)
	returned = true
	if t.Flawless() {
		return cancelerr.Ended(ctx) // by the clock, as is the dropping of echoes
	}
	_, err := t.Failure().Raise()
	return err
}

func (t *team) run(body func(*team) error) {
	succeeded := false
	defer func() {
		defer t.Close()
		defer func() {
			always.Each(len(t.cleanUps), func(i int) { t.cleanUps[i](t) })
			t.cleanUps = nil // a context that was kept points into t
		}()
		if !succeeded {
			t.Cancel(stageEnded)
		}
		t.Unhold()
		t.Join(t.Outer, promise.OpJoin)
	}()
	if !t.Cancelled() {
		succeeded = t.record(&t.Inner, sched.Failed(body(t)))
	}
}

// record keeps what is real of the outcome of something that ran at site, and reports
// whether that was a success.
func (t *team) record(site *sched.Site, o sched.Outcome) bool {
	if o.Err() != nil {
		t.Record("", 0, o, site)
	}
	return o.Err() == nil
}

// stopIfFailed is for a stage that has discarded a value, which may have gone wrong.
func (t *team) stopIfFailed() error {
	if !t.Flawless() {
		t.Cancel(stageEnded)
	}
	return t.Inner.Err()
}

// guard calls fn, and makes a panic in it one of t's failures.
func (t *team) guard(fn func() error) (succeeded bool) {
	return t.record(&t.Inner, trycontainer.Catch(func() (struct{}, error) { return struct{}{}, fn() }))
}

// A job is a goroutine of a team.
type job struct {
	sched.Job
	settled func(sched.Outcome)
}

func (j *job) Settled(*sched.Job) { j.settled(j.Task.Outcome()) }

// start runs a task that has been claimed. Unless it insists, it is withdrawn if it is
// cancelled while it is queued.
func (t *team) start(task sched.Runnable, site *sched.Site, insist bool, settled func(sched.Outcome)) {
	t.Add()
	j := &job{Job: sched.Job{Task: task, Site: site, Group: &t.Group, Insist: insist}, settled: settled}
	j.Owner = j
	j.Prepare(t.on, false)
	j.Start()
}

// spawn is start for a task of the stream's own. Unlike another task's, its failure does not
// release the Keeps made in it, since some may belong to values that have been delivered.
func (t *team) spawn(name string, kind sched.Kind, body func(context.Context) error, settled func(succeeded bool)) {
	t.spawnAt(&t.Inner, name, kind, body, settled)
}

// spawnAt is spawn at a site inside t.
func (t *team) spawnAt(site *sched.Site, name string, kind sched.Kind, body func(context.Context) error, settled func(succeeded bool)) {
	p := new(promise.TaskPromise[struct{}])
	p.InitVoid(name, body)
	p.Runnable().Core().ClaimOwn(&sched.Frame{Kind: kind | sched.Piecemeal})
	t.start(p.Runnable(), site, true, func(o sched.Outcome) { settled(t.record(&t.Inner, o)) })
}
