package remote

import (
	"context"
	"errors"
	"log/slog"
	"time"
)

// serve pulls tickets for p until the worker stops. It sends on declared once the queue exists.
func (p *pool) serve(ctx context.Context, declared chan<- struct{}) error {
	b, name := p.worker.broker, p.definition.name
	stop, err := b.listen(serversOf(name), "workers", func(data []byte) {
		if string(data) == queueIsMissing {
			nudge(p.missing)
		}
	})
	if err != nil {
		return err
	}
	defer stop()
	queue, err := b.open(name, p.acceptTicket)
	if err != nil {
		return err
	}
	defer queue.close()

	err = p.declare(queue)
	if err == nil {
		declared <- struct{}{}
		err = p.pull(ctx, queue)
	}
	if p.stopping.Err() != nil {
		return nil
	}
	return err
}

// declare makes the queue when the worker starts.
func (p *pool) declare(queue puller) error {
	trouble := outage{pool: p}
	for began := time.Now(); ; {
		err := queue.declare(p.stopping)
		if err == nil || time.Since(began) >= longestOutage || !trouble.waitOut(err) {
			return err
		}
	}
}

// pull makes the queue again after any error, since NATS may have lost it.
func (p *pool) pull(ctx context.Context, queue puller) error {
	trouble := outage{pool: p}
	for p.stopping.Err() == nil {
		if room := p.awaitRoom(); room > 0 {
			err := queue.pull(ctx, p.stopping, room)
			if err == nil {
				trouble = outage{pool: p}
				continue
			}
			if !trouble.waitOut(err) {
				return err
			}
		}
		for err := queue.declare(p.stopping); err != nil; err = queue.declare(p.stopping) {
			if !trouble.waitOut(err) {
				return err
			}
		}
	}
	return nil
}

// An outage is a series of errors from NATS.
type outage struct {
	pool   *pool
	warnAt time.Time
}

// waitOut pauses after err, and reports whether to try again. It logs the error now and then.
func (o *outage) waitOut(err error) bool {
	p := o.pool
	if errors.Is(err, errUnusable) || !pause(p.stopping, retryPause) {
		return false
	}
	if o.warnAt.IsZero() {
		o.warnAt = time.Now().Add(time.Second) // an election is often over sooner
	} else if time.Until(o.warnAt) <= 0 {
		o.warnAt = time.Now().Add(longestOutage)
		slog.WarnContext(p.worker.values, "remote: a worker cannot reach its queue, and keeps trying", "task", p.definition.name, "error", err)
	}
	return true
}

// awaitRoom returns how many tickets p can take. It returns zero if the worker is stopping, or if a caller
// has said that the queue is missing.
func (p *pool) awaitRoom() int {
	w := p.worker
	var stall <-chan time.Time
	for {
		w.endpoint.Lock()
		room, mayBeStalled, isStalled := p.room(), w.mayBeStalled(), p.mayExceedLimit()
		w.endpoint.Unlock()
		if room > 0 {
			return room
		}
		if mayBeStalled && stall == nil {
			stall = time.After(stallTime)
			if isStalled {
				w.invite(p)
			}
		}
		select {
		case <-stall:
			stall = nil
			w.adoptCalls()
		case <-p.changed:
		case <-p.missing:
			return 0
		case <-p.stopping.Done():
			return 0
		}
	}
}

func (p *pool) acceptTicket(d delivery) {
	w := p.worker
	ticket, err := decodeNotice(d.data())
	switch {
	case w.connected.Err() != nil:
		d.putBack()
	case errors.Is(err, ErrVersion):
		w.tell(noticesFor(ticket.From), notice{From: w.id, Ticket: ticket.Ticket}.encode())
		d.remove()
	case err != nil || ticket.Lease < shortestLease:
		slog.ErrorContext(w.values, "remote: a worker has dropped a message that is not a call", "task", p.definition.name, "error", err)
		d.remove()
	default:
		p.addTicket(ticket, d)
	}
}
