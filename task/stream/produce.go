package stream

import (
	"cmp"
	"context"
	"errors"
	"iter"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/lazyctx"
	"github.com/cotask/cotask/internal/sched"
)

// A producer is the task behind one loop.
type producer[T any] struct {
	buffer[T]
	name    string
	discard func(T)
	outer   sched.Site      // of the context that the stream was given
	waiting context.Context // that, and cancelled also when the stage that reads this one stops
	region  sched.Region    // the task's, which lasts as long as the loop
	team    *team           // the task alone
	joined  bool
}

// produce returns a stream that runs body as a task, on a goroutine of its own, and
// yields what that puts in a buffer with the given window.
func produce[T any](ctx context.Context, name string, window int, opts []Option[T], body func(context.Context, *producer[T]) error) iter.Seq2[T, error] {
	o := apply(opts)
	return func(yield func(T, error) bool) {
		waiting, release := linked(ctx)
		defer release()
		if err := safePoint(waiting, OpNext); err != nil {
			fail(yield, err)
			return
		}
		p := &producer[T]{name: name, discard: o.discard, outer: sched.Locate(ctx), waiting: waiting}
		p.window, p.lockstep = max(window+o.readAhead, 1), window+o.readAhead == 0
		site, stop := p.watch(waiting)
		defer stop()

		p.region.Open(&p.outer)
		p.team = newTeam(p.region.Site())
		p.team.start(claimed(name, func(ctx context.Context) error { return body(ctx, p) }), p.team.site, func(bool) { p.finish() })
		p.deliver(site, yield)
	}
}

// calls returns the maker of the contexts in which the task at s makes one value each. They
// are not cancelled with the task, so that a value which has been delivered is out of reach
// of whatever happens to the stream afterwards.
func (p *producer[T]) calls(s sched.Site) func() *sched.Region {
	return func() *sched.Region {
		r := new(sched.Region)
		r.OpenApart(&s, &p.outer)
		return r
	}
}

var errLoopLeft = errors.New("the loop over the stream has been left")

func (p *producer[T]) deliver(waiting *sched.Site, yield func(T, error) bool) {
	var item slot[T]
	concluded := false
	defer func() {
		if !concluded { // a panic or Goexit in the loop's body, or in what next has called
			defer p.team.failures.Log(p.outer.Context())
			item.delivered()
			p.join(true)
		}
	}()
	var stopped error
	for left := false; ; {
		if item, stopped = p.next(waiting); item.filled {
			left = !yield(item.value, nil)
			item.delivered()
		}
		if item.filled && !left {
			continue
		}
		p.join(left || stopped != nil)
		concluded = true
		ctx := p.outer.Context() // which may have ended after the task's own
		_, err := sched.Real(p.team.failures.Outcome(ctx), ctx).Raise()
		if !left {
			fail(yield, cmp.Or(err, stopped, cancel.Err(waiting.Context())))
		} else if err != nil {
			bequeath(ctx, p.name, err)
		}
		return
	}
}

// join waits for the task, and discards what is left. It may be repeated.
func (p *producer[T]) join(early bool) {
	defer p.region.Close()
	defer p.discardAll(p.discard)
	if early {
		p.stop()
	}
	if !p.joined {
		p.joined = true
		p.team.join()
	}
}

func (p *producer[T]) stop() { p.region.Cancel(lazyctx.Because(errLoopLeft)) }
