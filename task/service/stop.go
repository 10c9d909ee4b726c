package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/failure/cancelerr"
	"github.com/cotask/cotask/internal/failure/errlist"
	"github.com/cotask/cotask/internal/failure/errtree"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/task/tasksync"
)

// Stopping returns a token that is cancelled when the part that ctx belongs to begins to stop. Work
// that would otherwise never finish, such as a handler that streams events, can watch the token and
// return. Returning the token's error does not count as a failure.
//
// Pass the context of a part's Run or Stop function, of a request to an [HTTP] part, or of a call
// to a [GRPC] part whose server comes from taskgrpc.NewServer. Outside a service, Stopping returns
// a token that is never cancelled.
//
// Watching the token does not give a part's Run function any extra time. The service cancels the
// context of that function as soon as Stop has returned, or immediately if the part has no Stop. If
// the function needs time to finish its work, use [Consumer], or give the part a Stop that waits
// for the function.
func Stopping(ctx context.Context) cancel.Token {
	server, _ := ctx.Value(serverKey{}).(*instance)
	if in := cmp.Or(server, instanceOf(ctx)); in != nil {
		return in.stopping.Token()
	}
	return cancel.Token{}
}

// serverKey is for the HTTP or GRPC part that is serving a request. It is not instanceKey, because the
// server's base context may have come from an earlier part.
type serverKey struct{}

// withoutStop removes from a part's error whatever is only the cancellation by its Stopping token, or the
// refusal of a stream.Pipe that Until has closed. in may be nil.
//
// A cancellation is removed only if it matches excused. The caller passes context.Canceled for a Run, which may
// have given the token to a client library that returns just that. For a Stop it passes the token's own
// error, since any other cancellation means that the Stop has not done its work.
func (in *instance) withoutStop(err, excused error) error {
	if in == nil || in.service.up.Err() == nil {
		return err
	}
	return errlist.Without(err, func(err error) bool {
		_, isDrain := errtree.Find[*sched.Drain](err)
		if isDrain {
			return cancelerr.IsConsequence(err)
		}
		return errtree.Is(err, excused) && cancel.Is(in.stopping.Token().Context(), err)
	})
}

// stop returns once the part has ended, or has overstayed a grace. Whatever is left goes on in the
// service's scope. cutOff is when the Grace of a group around the part runs out, or zero for never.
func (in *instance) stop(ctx context.Context, cutOff time.Time) {
	if in.group != nil {
		in.stopMembers(ctx, cutOff)
	} else if in.started {
		in.stopAlone(ctx, cutOff)
	}
}

func (in *instance) stopAlone(ctx context.Context, cutOff time.Time) {
	isStarting := in.beginStop()
	var over tasksync.Event
	in.service.spawn("stop "+in.Name, in.stopSource(), func(ctx context.Context) error {
		defer over.Set()
		in.windDown(in.own(ctx), cutOff)
		return nil
	})
	// A run that is starting may get ready all the same, and then has something to stop.
	if isStarting && !in.awaitWithinGrace(ctx, &in.startEnded, cutOff) {
		if !in.ready.IsSet() {
			return
		}
		in.startEnded.Set() // an earlier run was ready, and this one may be waiting for Stop
	}
	_ = in.stopEnded.Wait(ctx)
	in.awaitWithinGrace(ctx, &over, cutOff)
}

// beginStop refuses further runs. If one is still starting, it cancels that and reports true.
func (in *instance) beginStop() (isStarting bool) {
	in.stopping.Cancel(errStopping)
	in.mu.Lock()
	defer in.mu.Unlock()
	isStarting = !in.startEnded.IsSet()
	if isStarting {
		in.runs.Cancel(errStopping)
	}
	return isStarting
}

// lastCall is how long after a group's Grace its parts are still stopped in order. A part that obeys
// its context needs only a moment to end. Without that moment, a database would be closed while it is in use.
const lastCall = 100 * time.Millisecond

// awaitWithinGrace reports whether event came in time, and fails the part if it did not.
func (in *instance) awaitWithinGrace(ctx context.Context, event *tasksync.Event, cutOff time.Time) bool {
	patience, when := in.Grace, fmt.Sprintf("%v after it was cancelled", in.Grace)
	if left := time.Until(cutOff.Add(lastCall)); !cutOff.IsZero() && left < patience {
		patience, when = left, "after the grace of its group"
	}
	if patience <= 0 {
		return false // it has had no chance, and the group's failure says why
	}
	ctx, release := context.WithTimeout(ctx, patience)
	defer release()
	inTime := event.Wait(ctx) == nil
	if !inTime {
		in.fail(lateError("it was still running " + when))
	}
	return inTime
}

func (in *instance) windDown(ctx context.Context, cutOff time.Time) {
	defer func() {
		in.cancelRun()
		_ = in.ended.Wait(ctx)
	}()
	_ = in.startEnded.Wait(ctx)
	if (in.Stop != nil || in.isConsumer) && in.ready.IsSet() {
		name := "Stop"
		if in.Stop == nil {
			name = "drain"
		}
		stop := newTask(name, in.stopSource(), func(ctx context.Context) error { return in.callStop(ctx, cutOff) })
		in.fail(stop.Timeout(in.Grace).AwaitTry(ctx).Err())
	}
}

var errCutOff = errors.New("the grace of its group has run out")

// callStop applies cutOff inside the task, since a task whose context has ended would not begin.
func (in *instance) callStop(ctx context.Context, cutOff time.Time) error {
	if !cutOff.IsZero() {
		var release context.CancelFunc
		ctx, release = context.WithDeadlineCause(ctx, cutOff, errCutOff)
		defer release()
	}
	defer context.AfterFunc(ctx, in.cancelRun)() // Stop may ignore ctx, and wait for Run
	hadTime := ctx.Err() == nil
	err := in.stopAndDrain(ctx)
	if err == nil && hadTime {
		return cancel.Err(ctx)
	}
	if errors.Is(context.Cause(ctx), errCutOff) {
		return cancelerr.Explain(ctx, err)
	}
	return err
}

// stopAndDrain calls Stop, if there is one. It then waits for a Consumer, even if Stop has panicked.
func (in *instance) stopAndDrain(ctx context.Context) error {
	if in.isConsumer {
		defer func() { _ = in.ended.Wait(ctx) }()
	}
	if in.Stop == nil {
		return nil
	}
	return in.withoutStop(in.service.withoutTerminations(ctx, in.Stop(ctx)), in.stopping.Token().Err())
}

// cancelRun cancels Run's context. It is called once Stop has returned or has run out of grace.
func (in *instance) cancelRun() {
	in.runs.Cancel(errStopping)
	in.stopEnded.Set()
}
