package remote

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
)

// A run is one delivery of a call to a worker, from its claim to its result.
type run struct {
	claim
	call   *message
	place  *place
	patron *patron
	ctx    *callContext
	heard  time.Time // when the last message that the caller answered was sent; zero until it is claimed
}

// envelope is room for what a result's frame has beside the result.
const envelope = 256

func (r *run) perform(acknowledge func()) {
	w, d := r.patron.worker, r.place.station.definition
	defer w.idle()
	defer w.dismiss(r)
	acknowledge() // from here on the caller keeps the only record
	grant := r.stake()
	if grant == nil {
		r.place.leave()
		return
	}
	defer r.ctx.limit(grant.TimeLeft)()
	ctx := context.WithValue(propagator().Extract(r.ctx, propagation.MapCarrier(r.call.Trace)), placeKey{}, r.place)
	body := newTask(d, trace.SpanKindServer, func(ctx context.Context) ([]byte, error) {
		result, err := d.body(ctx, r.call.payload)
		if most := w.broker.largestFrame() - envelope; len(result) > most {
			return nil, tooLarge(d, "result", len(result), most)
		}
		return result, err
	})

	defer func() { // which outlives a Goexit
		r.place.leave()
		nudge(w.stirred)
		result := message{Kind: kindResult, claim: r.claim}
		if ended := body.Result(); ended.Err() != nil {
			result.Failure = d.endingOf(ctx, ended)
		} else {
			result.payload, _ = ended.Get()
		}
		if !r.report(result) && (result.Failure == nil || !result.Failure.Echo) {
			slog.ErrorContext(ctx, "remote: a body has ended, and its caller is gone or has given it up", "task", d.name, "error", body.Result().Err())
		}
	}()
	body.AwaitTry(ctx)
}

// stake claims the call, and returns nil unless that is granted. If the caller does not answer, its other
// calls are dropped for a while, so that they do not hold up those of others. It queues them again if it is alive.
func (r *run) stake() (grant *message) {
	p, w := r.patron, r.patron.worker
	if w.isSilent(p.id) {
		return nil
	}
	frame := message{Kind: kindClaim, From: w.id, claim: r.claim, Worker: w.name}.frame()
	for began, repeated := time.Now(), false; time.Since(began) < p.silenceAllowed(); repeated = true {
		sent := time.Now()
		answer, err := p.ask(frame)
		switch {
		case err == nil && answer.Refused, errors.Is(err, errUnusable), errors.Is(err, errNobody) && !repeated:
			return nil
		case err == nil:
			w.mu.Lock()
			defer w.mu.Unlock()
			r.heard = sent
			delete(w.silent, p.id)
			return answer
		}
		// The grant may be what was lost.
		w.markSilent(p.id, 2*p.lease/beats)
		p.pauseBeforeRetry()
	}
	return nil
}

// report sends the result for as long as the caller may wait for it, and reports whether it may have come.
func (r *run) report(result message) bool {
	p, frame := r.patron, result.frame()
	if most := p.worker.broker.largestFrame(); len(frame) > most && result.Failure != nil { // NATS's limit is very low
		f := *result.Failure
		f.Text, f.Stack, f.Tasks = clip(f.Text, most/16), clip(f.Stack, most/16), nil
		frame = message{Kind: kindResult, claim: claim{r.Ticket, r.Run, &f}}.frame()
	}
	for repeated := false; ; repeated = true {
		answer, err := p.ask(frame)
		if err == nil {
			return !answer.Refused || repeated
		}
		p.worker.mu.Lock()
		silence := time.Since(r.heard)
		p.worker.mu.Unlock()
		if silence > p.lease+p.lease/beats || errors.Is(err, errUnusable) {
			return false
		}
		p.pauseBeforeRetry()
	}
}
