package remote

import (
	"context"
	"fmt"
	"time"
)

// reportTime is how long a worker that is out of time waits for its results to be delivered, once its bodies have ended.
const reportTime = time.Second

var errOutOfTime = fmt.Errorf("%w: the worker has run out of time to stop", context.Canceled)

// drain waits for the runs, and serves the calls that their bodies wait for. When ctx ends, it cancels the bodies.
func (w *worker) drain(ctx context.Context) {
	w.enter(draining, nil)
	outOfTime := ctx.Done()
	var leave, inviteAgain <-chan time.Time
	for invitedAt := 0; ; {
		w.endpoint.Lock()
		isOver, mayBeStalled, callsMade := w.runs == 0, w.mayBeStalled() && w.phase == draining, w.callsMade
		if w.phase == stopped && w.bodies == 0 && leave == nil {
			leave = time.After(reportTime)
		}
		if isOver {
			w.phase = stopped
		}
		w.endpoint.Unlock()
		if isOver {
			return
		}
		// A body on another worker may make a call for one here, so invitations are also repeated.
		if mayBeStalled && (callsMade != invitedAt || inviteAgain == nil) {
			w.invite(w.pools...)
			invitedAt, inviteAgain = callsMade, time.After(stallTime)
		}
		select {
		case <-w.changed:
		case <-inviteAgain:
			inviteAgain = nil
			w.adoptCalls()
		case <-outOfTime:
			outOfTime = nil
			w.enter(stopped, errOutOfTime)
		case <-leave:
			return
		}
	}
}

// enter moves on to a later phase. If there is a cause, it also cancels the bodies.
func (w *worker) enter(next phase, cause error) {
	w.endpoint.Lock()
	defer w.endpoint.Unlock()
	w.phase = max(w.phase, next)
	for _, p := range w.pools {
		p.dispatch()
	}
	for _, c := range w.sessions() {
		c.session.Ping() // so that the results so far are confirmed
		if cause != nil {
			c.interrupt(cause)
		}
	}
}
