package remote

import (
	"context"
	"encoding/json"
	"log/slog"
	"slices"
	"time"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/task/remote/internal/session"
)

// A run is a worker's record of one claim, and of the call that it gets. Its methods need the worker's lock,
// except for perform, and a dispatch of its pool must follow them.
type run struct {
	caller *callerSession
	number uint64
	place  place
	stage  stage
	streak streak

	// These are set when the call arrives.
	argument []byte
	trace    map[string]string
	deadline time.Time
	ctx      *callContext
	hasMore  bool // the caller had more calls waiting

	// These are set when the body ends.
	err    error
	isEcho bool
}

type stage int

const (
	claimed   stage = iota // it waits for the caller's answer
	arrived                // it is in pool.arrived
	running                // the body runs
	sending                // the result waits for a permit
	sent                   // the caller has not confirmed the result
	dismissed              // it is over
)

func (r *run) receiveCall(m message) {
	p, s := r.place.pool, r.caller.session
	var inherited background
	if len(m.text) > 0 {
		_ = json.Unmarshal(m.text, &inherited) // which toJSON has made
	}
	r.hasMore = m.kind == kindCallOfMany
	r.argument, r.trace, r.place.via = m.payload, inherited.Trace, inherited.Via
	if m.number != 0 {
		r.deadline = time.Now().Add(s.Until(time.Duration(m.number))) //nolint:gosec // a Duration to begin with
	}
	isNested := slices.Contains(r.place.via, p.worker.id)
	if !isNested {
		r.place.via = append(r.place.via, p.worker.id)
	}

	// Another call may have taken the place while this caller lagged, or a body that had lent it may have come
	// back. A nested call does not wait even then, since the bodies that hold the places may be waiting for it.
	if isNested || p.definition.limit < 0 {
		r.begin()
	} else {
		r.stage = arrived
		p.arrived = append(p.arrived, r)
	}
}

func (r *run) begin() {
	w, s := r.caller.worker, r.caller.session
	r.stage = claimed // it has left pool.arrived
	// If this process has been frozen, the caller may have given the call up long ago.
	if w.phase == stopped || s.Silence() >= s.Lease()/3 {
		r.giveBack()
		return
	}
	r.stage, r.ctx = running, newCallContext(w.values, r.deadline)
	r.place.setUse(working)
	w.bodies++
	go r.perform()
}

func (r *run) perform() {
	w, d := r.caller.worker, r.place.pool.definition
	ctx := context.WithValue(propagator().Extract(r.ctx, propagation.MapCarrier(r.trace)), placeKey{}, &r.place)
	body := newTask(d, trace.SpanKindServer, func(ctx context.Context) ([]byte, error) {
		r.place.body = sched.Locate(ctx).Task()
		result, err := d.body(ctx, r.argument)
		if most := w.broker.maxPayload(); len(result) > most {
			return nil, tooLarge(d, "result", len(result), most)
		}
		return result, err
	})

	w.metrics.running.Add(ctx, 1, d.label.add...)
	defer func() { // which outlives a Goexit
		w.metrics.running.Add(ctx, -1, d.label.add...)
		ended, m := body.Result(), message{kind: kindResult, run: r.number}
		m.payload, r.err = ended.Get()
		if r.err != nil {
			f := d.endingOf(ctx, ended)
			m.kind, m.text, m.payload, r.isEcho = kindFailure, toJSON(f), nil, f.Echo
		}
		r.ctx.release()
		encoded := m.encode()

		w.endpoint.Lock()
		defer w.endpoint.Unlock()
		r.report(encoded)
		r.place.pool.dispatch()
	}()
	body.AwaitTry(ctx)
}

// report sends the result. The run keeps its place until that is on its way, so that results which a slow
// link cannot take do not pile up.
func (r *run) report(result []byte) {
	w, s := r.caller.worker, r.caller.session
	w.bodies--
	r.stage, r.argument = sending, nil
	r.follow(s.State(), false)
	s.Send(result, r)
	if w.phase != serving {
		s.Ping() // drain waits for the confirmation
	}
}

// Sent implements session.Observer.
func (r *run) Sent() {
	r.stage = sent
	r.place.setUse(unused)
	r.claimNext()
	r.place.pool.dispatch()
}

// A streak is the runs that one ticket has paid for.
type streak struct {
	began   time.Time
	earlier int // runs
}

// These bound how much longer a streak makes other callers wait.
const (
	longestStreak = 8
	streakTime    = 5 * time.Millisecond
)

// claimNext lets a body that was quick be followed by another call from the same caller, with no ticket. A ticket
// costs JetStream more than such a call costs the worker, and the claim goes in the same frame as the result.
func (r *run) claimNext() {
	p, next := r.place.pool, streak{r.streak.began, r.streak.earlier + 1}
	if r.hasMore && next.earlier < longestStreak && time.Since(next.began) < streakTime &&
		p.room() > 0 && len(p.turns) == 0 && p.takes(false) && r.caller.session.State() == session.Live {
		r.caller.claim(p, 0, false).streak = next
	}
}

// Confirmed implements session.Observer.
func (r *run) Confirmed() { r.dismiss() }

// follow adjusts r to the state of its session. A caller that does not answer promptly keeps only the places
// in which bodies run.
func (r *run) follow(state session.State, isLost bool) {
	switch {
	case r.stage == running:
		if isLost {
			r.interrupt(errCallerLost)
		}
	case r.stage < running && state >= session.Silent:
		r.interrupt(errCallerLost)
	case state == session.Closed:
		r.logUndelivered()
		r.dismiss()
	case r.stage == sent || state != session.Live:
		r.place.setUse(unused)
	default:
		r.place.setUse(reserved)
	}
}

// interrupt cancels the body, or sees to it that it never begins.
func (r *run) interrupt(cause error) {
	switch r.stage {
	case claimed:
		r.dismiss() // the call is given back if it comes
	case arrived:
		p := r.place.pool
		p.arrived = slices.DeleteFunc(p.arrived, func(other *run) bool { return other == r })
		r.giveBack()
	case running:
		r.caller.worker.endpoint.AfterUnlock(func() { r.ctx.cancel(cause) })
	}
}

func (r *run) giveBack() {
	r.caller.send(message{kind: kindGiveBack, run: r.number})
	r.dismiss()
}

func (r *run) dismiss() {
	r.stage = dismissed
	r.place.setUse(unused)
	delete(r.caller.runs, r.number)
	r.caller.worker.runs--
	nudge(r.caller.worker.changed)
}

func (r *run) logUndelivered() {
	if w := r.caller.worker; !r.isEcho {
		w.endpoint.AfterUnlock(func() {
			slog.ErrorContext(w.values, "remote: a body has ended, and its caller may not have got the result", "task", r.place.pool.definition.name, "error", r.err)
		})
	}
}
