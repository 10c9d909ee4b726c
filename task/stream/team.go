package stream

import (
	"context"
	"errors"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/failure/cancelerr"
	"github.com/cotask/cotask/internal/failure/unwind"
	"github.com/cotask/cotask/internal/observe/callsite"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/promise"
)

// A team is the group of one stage. Cancelling it stops the stage's inputs, and whatever they
// then return of that is an echo. Unlike in a scope, a failure cancels only what the stage chooses.
type team struct {
	sched.Runners
	on       executor.Executor
	filters  bool          // a value that it discards has been seen, and is not lost
	cleanups []func(*team) // they run in order, once every job has ended
}

var stageEnded = sched.Because(errors.New("another part of the stream has failed or ended"))

// lead calls body with a new team, unless ctx is cancelled, and waits for its jobs. It returns
// the real failures or else the cancellation of ctx, or raises a panic.
//
// A panic in body passes through, since that may be a loop's, and the failures are then logged.
func lead(ctx context.Context, body func(*team) error, cleanup ...func(*team)) error {
	at := sched.Locate(ctx)
	t := &team{on: at.Executor(), cleanups: cleanup}
	t.Open(at, sched.ScopeRole)
	defer t.LogFailures()
	t.run(body)
	if !t.Failed() {
		return cancelerr.Ended(ctx) // by the clock, as is the dropping of echoes
	}
	return sched.Raise(t.TakeError())
}

func (t *team) run(body func(*team) error) {
	succeeded := false
	defer func() {
		defer t.Close()
		defer func() {
			unwind.AlwaysEach(len(t.cleanups), func(i int) { t.cleanups[i](t) })
		}()
		if !succeeded {
			t.Cancel(stageEnded)
		}
		t.Join(sched.Locate(t.Outer), string(promise.OpJoin))
	}()
	if !t.Cancelled() {
		succeeded = t.record(t.Context(), body(t))
	}
}

// record adds the error of something that ran under ctx to the failures of t, unless it is a success
// or an echo. It reports whether it was a success.
func (t *team) record(ctx context.Context, err error) bool {
	if err != nil {
		t.Record(ctx, "", 0, err)
	}
	return err == nil
}

// fail records the panic of one of the user's functions, and stops t.
func (t *team) fail(err error) {
	t.record(t.Context(), err)
	t.Cancel(stageEnded)
}

// stopIfFailed is for a stage that has discarded a value, which may have gone wrong.
func (t *team) stopIfFailed() error {
	if t.Failed() {
		t.Cancel(stageEnded)
	}
	return cancel.Err(t.Context())
}

// guard calls fn, and makes a panic in it one of t's failures.
func (t *team) guard(fn func() error) (succeeded bool) {
	succeeded = true
	t.Catch(fn, func(err error) { succeeded = t.record(t.Context(), err) })
	return succeeded
}

// awaitSlot waits until t's limit lets one more call begin.
func (t *team) awaitSlot(site sched.Site) error {
	return t.Await(sched.Wait[int]{Site: site, Op: string(OpIdle), Idle: true})
}

// stage returns the name of the task that t belongs to.
func (t *team) stage() string { return sched.Locate(t.Outer).Frame().Name() }

// A job is a goroutine of a team.
type job struct {
	sched.Job
	settled func(error)
}

func (j *job) Settled(*sched.Job) { j.settled(j.Task.Err) }

// start runs a task that has been claimed. Unless it insists, it is withdrawn if it is
// cancelled while it is queued.
func (t *team) start(ctx context.Context, task *sched.Task, insist bool, settled func(error)) {
	j := &job{Job: sched.Job{Task: task, Context: ctx, Insist: insist}, settled: settled}
	j.Owner = j
	t.Go(&j.Job, t.on)
}

// spawn is start for a task of the stream's own. Unlike another task's, its failure does not
// release the Keeps made in it, since some may belong to values that have been delivered.
// Hooks see source, which is in the user's code, in place of body.
func (t *team) spawn(name string, source uintptr, body func(context.Context) error, settled func(error)) {
	t.spawnAs(t.Context(), name, sched.TaskRole, source, body, settled)
}

// spawnItem is spawn for an item, under a context inside t. Hooks see it as a branch of the stage's task.
func (t *team) spawnItem(ctx context.Context, name string, body func(context.Context) error, settled func(error)) {
	t.spawnAs(ctx, name, sched.ItemRole, callsite.Func(body), body, settled)
}

func (t *team) spawnAs(ctx context.Context, name string, role sched.Role, code uintptr, body func(context.Context) error, settled func(error)) {
	p := new(promise.TaskPromise[struct{}])
	p.InitVoid(name, body)
	task := sched.TaskOf(p)
	task.Code, task.Piecemeal = code, true
	task.Claim(name, &sched.Frame{Role: role})
	t.start(ctx, task, true, func(err error) {
		t.record(t.Context(), err)
		settled(err)
	})
}

// stopOnError is the settled function of a task whose failure stops t.
func (t *team) stopOnError(err error) {
	if err != nil {
		t.Cancel(stageEnded)
	}
}
