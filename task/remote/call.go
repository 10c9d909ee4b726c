package remote

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/propagation"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/promise"
	"github.com/cotask/cotask/task"
)

// All that is here runs in the caller's task.

// call returns the encoded result.
func (c *caller) call(ctx context.Context, d *definition, argument []byte) ([]byte, error) {
	if err := c.find(ctx, d.name); err != nil {
		return nil, notStarted(ctx, d, err)
	}
	var lost error
	for range d.runs {
		t, err := c.issue(ctx, d, argument)
		if err != nil {
			return nil, err
		}
		c.await(ctx, t)
		switch {
		case t.unsent != nil && lost != nil:
			return nil, errors.Join(lost, t.unsent)
		case t.unsent != nil:
			return nil, notStarted(ctx, d, t.unsent)
		case t.result != nil && t.result.Failure == nil:
			return t.result.payload, nil
		case t.result != nil && (!t.result.Failure.Lapsed || ctx.Err() != nil):
			return nil, raise(ctx, t)
		}
		lost = task.Permanent(fmt.Errorf("remote: %q on %q: %w", d.name, t.workerName, ErrWorkerLost))
	}
	return nil, lost
}

func notStarted(ctx context.Context, d *definition, why error) error {
	err := fmt.Errorf("remote: %q: %w: %w", d.name, task.ErrNotStarted, why)
	if cancel.Is(ctx, why) {
		return cancel.Echo(ctx, err)
	}
	return err
}

// raise ends as the body did.
func raise(ctx context.Context, t *ticket) error {
	f := t.result.Failure
	if f.Panicked {
		panic(f.panicIn(ctx, t.workerName))
	}
	err := t.definition.errorOf(f, t.workerName)
	if !f.Echo {
		return err
	}
	if t.stopped != nil && ctx.Err() == nil { // by a hook
		return t.stopped
	}
	if !t.deadline.IsZero() { // the worker's clock may run faster than this one
		_ = task.Sleep(ctx, min(time.Until(t.deadline), time.Second))
	}
	return cancel.Echo(ctx, err)
}

// A name is unknown once it has been looked for this often. That gives a worker that is starting two seconds.
const looks = 11

// find returns nil if a worker has ever declared the name.
func (c *caller) find(ctx context.Context, name string) error {
	if _, known := c.known.Load(name); known {
		return nil
	}
	for look, delay := 1, 2*time.Millisecond; ; look, delay = look+1, 2*delay {
		var known bool
		var trouble error
		err := task.Blocking(ctx, func() error {
			trouble = persist(ctx, func() (err error) { known, err = c.look(ctx, name); return err })
			return nil
		})
		switch {
		case err != nil || known:
			return err
		case trouble != nil:
			return explain(ctx, trouble)
		case look == looks:
			return ErrUnknownName
		}
		if err := task.Sleep(ctx, delay); err != nil {
			return fmt.Errorf("no worker serves it: %w", err)
		}
	}
}

// look asks the broker, for one caller at a time, so that a fan-out does not flood it with one question.
func (c *caller) look(ctx context.Context, name string) (known bool, err error) {
	asked := time.Now()
	select {
	case c.looking <- struct{}{}:
		defer func() { <-c.looking }()
	case <-ctx.Done():
		return false, ctx.Err()
	}
	if _, known = c.known.Load(name); known {
		return true, nil
	} else if c.missed.name == name && c.missed.at.After(asked) {
		return false, c.missed.err
	}
	known, err = c.broker.exists(ctx, name)
	if known {
		c.known.Store(name, struct{}{})
	} else if ctx.Err() == nil {
		c.missed = miss{name, time.Now(), err}
	}
	return known, err
}

// A miss is the latest look that found nothing.
type miss struct {
	name string
	at   time.Time
	err  error
}

// explain makes an echo of the broker's trouble, if ctx has ended during it.
func explain(ctx context.Context, trouble error) error {
	return cancel.Echo(ctx, fmt.Errorf("it could not be queued: %w", trouble))
}

func propagator() propagation.TextMapPropagator {
	return propagation.NewCompositeTextMapPropagator(propagation.TraceContext{}, otel.GetTextMapPropagator())
}

func (c *caller) issue(ctx context.Context, d *definition, argument []byte) (*ticket, error) {
	t := &ticket{caller: c, id: c.issued.Add(1), definition: d, ctx: ctx, via: placeIn(ctx).lineage(), done: make(chan struct{})}
	t.deadline, _ = ctx.Deadline()
	trace := propagation.MapCarrier{}
	propagator().Inject(ctx, trace)
	t.frame = message{Kind: kindCall, From: c.id, claim: claim{Ticket: t.id}, Name: d.name, Lease: c.lease, Via: t.via, Trace: trace, payload: argument}.frame()
	if most := c.broker.largestFrame(); len(t.frame) > most {
		return nil, tooLarge(d, "argument", len(argument), most-(len(t.frame)-len(argument)))
	}
	return t, nil
}

// await queues t, and returns once it is settled.
func (c *caller) await(ctx context.Context, t *ticket) {
	c.admit(t)
	defer placeIn(ctx).lend()()
	err := task.Blocking(ctx, func() error {
		if trouble := persist(ctx, func() error { return c.push(ctx, t) }); trouble != nil && !c.hasLeftQueue(t) {
			return explain(ctx, trouble)
		}
		return nil
	})
	if err == nil {
		if _, err = promise.Await(ctx, t); err == nil {
			return
		}
	}
	if !c.withdraw(t, err) {
		_, _ = promise.Await(context.WithoutCancel(ctx), t)
		<-t.done // in case a hook has refused that wait
	} else if ctx.Err() == context.DeadlineExceeded {
		t.unsent = c.whyLate(ctx, t, err)
	}
}

// whyLate adds to the error of a call that has timed out in the queue.
func (c *caller) whyLate(ctx context.Context, t *ticket, late error) error {
	why := "no worker had room for it"
	_ = task.Blocking(context.WithoutCancel(ctx), func() error {
		if _, err := c.broker.ask(serversOf(t.definition.name), nil, 100*time.Millisecond); errors.Is(err, errNobody) {
			why = "no worker serves it"
		} else if err != nil {
			why = "no worker answers"
		}
		return nil
	})
	return fmt.Errorf("%s: %w", why, late)
}
