package remote

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"
)

// A patron is a caller that a worker has runs for. The worker pings it, until the last has been reported.
type patron struct {
	worker *worker
	id     string
	lease  time.Duration
	runs   map[uint64]*run
	timer  *time.Timer
}

var errCallerLost = fmt.Errorf("%w: the caller is lost, or has given this worker up", context.Canceled)

// silenceAllowed is short enough that bodies are cancelled, at the next beat, before the caller gives them up.
func (p *patron) silenceAllowed() time.Duration { return p.lease - 2*(p.lease/beats) }

// enrol needs the lock. It comes before the claim, since a cancellation can overtake the grant.
func (w *worker) enrol(at *place, call *message) *run {
	p := w.patrons[call.From]
	if p == nil {
		p = &patron{worker: w, id: call.From, lease: call.Lease, runs: map[uint64]*run{}}
		w.patrons[p.id], p.timer = p, firstBeat(p.lease, p.beat)
	}
	r := &run{claim: claim{Ticket: call.Ticket, Run: max(rand.Uint64(), 1)}, call: call, place: at, patron: p, ctx: newCallContext(w.values)}
	p.runs[r.Run] = r
	return r
}

func (w *worker) dismiss(r *run) {
	r.ctx.cancel(nil)
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(r.patron.runs, r.Run)
	if len(r.patron.runs) == 0 {
		r.patron.timer.Stop()
		delete(w.patrons, r.patron.id)
	}
}

func (p *patron) ask(frame []byte) (*message, error) {
	answer, err := p.worker.broker.ask(peer(p.id), frame, p.lease/beats)
	if err != nil {
		return nil, err
	}
	return parse(answer)
}

func (p *patron) pauseBeforeRetry() { time.Sleep(min(retryPause, p.lease/60)) }

// mostInAPing keeps the answer, which may have a cause for each, within NATS's limit.
const mostInAPing = 256

func (p *patron) beat() {
	w := p.worker
	var claimed, lapsed []*run
	w.mu.Lock()
	if len(p.runs) == 0 {
		w.mu.Unlock()
		return
	}
	for _, r := range p.runs {
		if r.heard.IsZero() {
			continue
		}
		claimed = append(claimed, r)
		if time.Since(r.heard) >= p.silenceAllowed() {
			lapsed = append(lapsed, r)
		}
	}
	p.timer.Reset(p.lease / beats)
	w.busy++
	w.mu.Unlock()
	defer w.idle()

	for _, r := range lapsed {
		r.ctx.cancel(errCallerLost)
	}
	for runs := range slices.Chunk(claimed, mostInAPing) {
		if !p.ping(runs) {
			return
		}
	}
}

func (p *patron) ping(runs []*run) (answered bool) {
	ping, sent := message{Kind: kindPing}, time.Now()
	for _, r := range runs {
		ping.Claims = append(ping.Claims, r.claim)
	}
	answer, err := p.ask(ping.frame())
	if err != nil {
		return false
	}
	p.worker.mu.Lock()
	for _, r := range runs {
		if sent.After(r.heard) {
			r.heard = sent
		}
	}
	p.worker.mu.Unlock()
	for _, cancelled := range answer.Claims {
		p.worker.cancel(p.id, cancelled)
	}
	return true
}

// cancel takes a claim with no Failure to be one that the caller no longer knows.
func (w *worker) cancel(caller string, c claim) {
	var r *run
	w.mu.Lock()
	if p := w.patrons[caller]; p != nil {
		r = p.runs[c.Run]
	}
	w.mu.Unlock()
	switch {
	case r == nil:
	case c.Failure == nil:
		r.ctx.cancel(errCallerLost)
	default:
		c.Failure.Permanent = false // which is about the call that caused it
		r.ctx.cancel(r.place.station.definition.errorOf(c.Failure, ""))
	}
}

func (w *worker) isSilent(caller string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return time.Now().Before(w.silent[caller])
}

func (w *worker) markSilent(caller string, d time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	maps.DeleteFunc(w.silent, func(_ string, until time.Time) bool { return time.Now().After(until) })
	w.silent[caller] = time.Now().Add(d)
}
