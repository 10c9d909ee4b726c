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
	slot   slot
	stage  stage
	streak streak

	// These are set when the call arrives.
	ctx     *callContext
	hasMore bool // the caller had more calls waiting

	// These are set when the body ends.
	err    error
	isEcho bool
}

type stage int

const (
	claimed   stage = iota // it waits for the caller's answer
	running                // the body runs
	sending                // the result waits for a permit
	sent                   // the result is on its way, and the caller has not confirmed it
	givenBack              // the claim has been dropped, and the caller has not confirmed that it knows
)

// begin starts the body of the call in m.
func (r *run) begin(m message) {
	w := r.caller.worker
	var inherited background
	if len(m.text) > 0 {
		_ = json.Unmarshal(m.text, &inherited) // which toJSON has made
	}
	var deadline time.Time
	if m.number != 0 {
		deadline = time.Now().Add(r.caller.session.Until(time.Duration(m.number))) //nolint:gosec // a Duration to begin with
	}
	r.slot.via = inherited.Via
	if !slices.Contains(r.slot.via, w.id) {
		r.slot.via = append(r.slot.via, w.id)
	}
	r.stage, r.ctx, r.hasMore = running, newCallContext(w.values, deadline), m.kind == kindCallOfMany
	r.slot.setUse(working)
	w.bodies++
	go r.perform(m.payload, inherited.Trace)
}

func (r *run) perform(argument []byte, carrier propagation.MapCarrier) {
	w, d := r.caller.worker, r.slot.pool.definition
	ctx := context.WithValue(propagator().Extract(r.ctx, carrier), sched.FutureWatcherKey{}, &r.slot)
	body := newTask(d, trace.SpanKindServer, func(ctx context.Context) ([]byte, error) {
		r.slot.body = sched.Locate(ctx).Task()
		result, err := d.body(ctx, argument)
		if most := w.broker.maxPayload(); len(result) > most {
			return nil, tooLarge(d, "result", len(result), most)
		}
		return result, err
	})

	w.metrics.running.Add(ctx, 1, d.label.add...)
	defer func() { // deferred, so that the result is reported even if the body calls runtime.Goexit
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
		r.slot.pool.dispatch()
	}()
	body.AwaitTry(ctx)
}

// report sends the result. The run keeps its slot until that is on its way, so that results which a slow
// link cannot take do not pile up.
func (r *run) report(result []byte) {
	w, s := r.caller.worker, r.caller.session
	w.bodies--
	r.stage = sending
	r.follow(s.State(), false)
	s.Send(result, r)
	if w.phase != serving {
		s.Ping() // drain waits for the confirmation
	}
}

// Sent implements session.Observer.
func (r *run) Sent() {
	r.stage = sent
	r.slot.setUse(unused)
	r.claimNext()
	r.slot.pool.dispatch()
}

// A streak is a series of runs in one slot, of which only the first had a ticket.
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
	p, next := r.slot.pool, streak{r.streak.began, r.streak.earlier + 1}
	if r.hasMore && next.earlier < longestStreak && time.Since(next.began) < streakTime &&
		p.room() > 0 && len(p.turns) == 0 && p.takes(false) && r.caller.session.State() == session.Live {
		r.caller.claim(p, 0, false).streak = next
	}
}

// Confirmed implements session.Observer.
func (r *run) Confirmed() { r.dismiss() }

// follow adjusts r to the state of its session. While a caller does not answer promptly, the slots that are
// reserved for it go to other callers. isLost says that the caller has been silent for so long that its bodies must stop.
func (r *run) follow(state session.State, isLost bool) {
	c, p := r.caller, r.slot.pool
	switch {
	case r.stage == running:
		if isLost {
			r.interrupt(errCallerLost)
		}
	case r.stage == givenBack:
		if isLost {
			r.dismiss()
		}
	case r.stage == claimed && state == session.Closed:
		r.dismiss()
	case r.stage == claimed && state == session.Silent:
		r.giveBack()
	case r.stage == claimed && state == session.Live && r.slot.use == unused && p.room() == 0:
		r.giveBack() // another caller has taken the slot in the meantime
		c.isSlow = true
		p.turnOf(c, false).owed++
	case state == session.Closed:
		r.logUndelivered()
		r.dismiss()
	case r.stage != sent && (state == session.Live || state == session.Lagging && c.isSlow && r.slot.use != unused):
		r.slot.setUse(reserved)
	default:
		r.slot.setUse(unused)
	}
}

// interrupt cancels the body, or sees to it that it never begins.
func (r *run) interrupt(cause error) {
	switch r.stage {
	case claimed:
		r.giveBack()
	case running:
		r.caller.worker.endpoint.AfterUnlock(func() { r.ctx.cancel(cause) })
	}
}

// giveBack drops a claim. If the call is on its way already, it is ignored when it comes. The run lasts until
// the caller has heard, because if the worker stopped before that, the call would fail with ErrWorkerLost.
func (r *run) giveBack() {
	r.stage = givenBack
	r.slot.setUse(unused)
	r.caller.session.SendUrgent(message{kind: kindGiveBack, run: r.number}.encode(), r)
	r.caller.session.Ping()
}

// dismiss ends r. Repeats do no harm.
func (r *run) dismiss() {
	if r.caller.runs[r.number] == nil {
		return
	}
	r.slot.setUse(unused)
	delete(r.caller.runs, r.number)
	r.caller.worker.runs--
	nudge(r.caller.worker.changed)
}

func (r *run) logUndelivered() {
	if w := r.caller.worker; !r.isEcho {
		w.endpoint.AfterUnlock(func() {
			slog.ErrorContext(w.values, "remote: a body has ended, and its caller may not have got the result", "task", r.slot.pool.definition.name, "error", r.err)
		})
	}
}
