package remote

import (
	"context"
	"errors"
	"log/slog"
	"runtime"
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

	err = p.declare(queue, time.Now().Add(longestOutage))
	if err == nil {
		declared <- struct{}{}
	}
	for err == nil && p.stopping.Err() == nil {
		if room := p.awaitRoom(); room > 0 {
			err = queue.pull(ctx, p.stopping, room)
			if err == nil || errors.Is(err, errUnusable) {
				continue
			}
			pause(p.stopping, retryPause)
		}
		err = p.declare(queue, time.Time{})
	}
	if p.stopping.Err() != nil {
		return nil
	}
	return err
}

// declare makes the queue if it is missing. It tries until the deadline, or for ever if that is zero.
func (p *pool) declare(queue puller, deadline time.Time) error {
	warnAt := time.Now().Add(time.Second) // an election is often over sooner
	for p.stopping.Err() == nil {
		err := queue.declare(p.stopping)
		if err == nil || errors.Is(err, errUnusable) || !deadline.IsZero() && time.Until(deadline) <= 0 {
			return err
		}
		if pause(p.stopping, retryPause) && time.Until(warnAt) <= 0 {
			warnAt = time.Now().Add(longestOutage)
			slog.WarnContext(p.worker.values, "remote: a worker cannot reach its queue, and keeps trying", "task", p.definition.name, "error", err)
		}
	}
	return p.stopping.Err()
}

// awaitRoom returns how many tickets p can take. It returns zero if the worker is stopping, or if a caller
// has said that the queue is missing.
func (p *pool) awaitRoom() int {
	w := p.worker
	for {
		runtime.Gosched() // bodies that are about to end make room too, and one large pull costs less than many small ones
		w.endpoint.Lock()
		room, mayStall := p.room(), p.mayExceedLimit()
		w.endpoint.Unlock()
		if room > 0 {
			return room
		}
		var stall <-chan time.Time
		if mayStall {
			stall = time.After(stallTime)
		}
		select {
		case <-stall:
			w.invite(true, p)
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
