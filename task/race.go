package task

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/promise"
)

// Race runs tasks concurrently until one returns a value or really fails. Then it
// cancels the rest, waits for them, and returns that value or the real failures.
//
// In all the racing forms, the losers' values are discarded and, after a win,
// their errors are dropped. A panic is raised again, even a loser's. With too few
// tasks the error matches ErrNoTasks.
//
// Cancellation: as for Join. A value that comes after it still wins.
func Race[T any](ctx context.Context, tasks ...*Task[T]) (T, error) {
	return first(race(ctx, "Race", &contest{need: 1}, tasks))
}

// Any is Race, but goes on after a failure: it returns the first value, or every
// failure. It goes on after a Permanent error too, which is about one call alone.
func Any[T any](ctx context.Context, tasks ...*Task[T]) (T, error) {
	return first(race(ctx, "Any", &contest{need: 1, spare: len(tasks) - 1}, tasks))
}

// Quorum is Any for n values, which it returns in finishing order. It fails, and
// returns nil, as soon as n is out of reach. It panics if n is negative.
func Quorum[T any](ctx context.Context, n int, tasks ...*Task[T]) ([]T, error) {
	if n < 0 {
		panic(fmt.Sprintf("task: Quorum of %d", n))
	}
	return race(ctx, "Quorum", &contest{need: n, spare: len(tasks) - n}, tasks)
}

// Hedge is Any with the tasks started one at a time: the next begins when one
// fails, or delay after the last began. None begins after a win. With no delay it is Any.
func Hedge[T any](ctx context.Context, delay time.Duration, tasks ...*Task[T]) (T, error) {
	c := &contest{need: 1, spare: len(tasks) - 1}
	if delay > 0 {
		c.hedge = &hedge{delay: delay}
	}
	return first(race(ctx, "Hedge", c, tasks))
}

func first[T any](values []T, err error) (v T, _ error) {
	if err != nil {
		return v, err
	}
	return values[0], nil
}

func race[T any](ctx context.Context, call string, c *contest, tasks []*Task[T]) ([]T, error) {
	g := newGroup(tasks, c)
	g.contest, g.racing = c, true
	if err := g.await(ctx, call, promise.OpRace); err != nil {
		return nil, err
	}
	values := make([]T, len(c.winners))
	for place, i := range c.winners {
		values[place], _ = tasks[i].promise.Take()
	}
	return values, nil
}

// A contest is the policy of the racing forms.
type contest struct {
	need     int
	hedge    *hedge // nil unless the tasks start one at a time
	entrants []entrant

	mu      sync.Mutex
	spare   int   // how many more may fail without losing
	winners []int // in finishing order
	decided bool  // after which winners and entrant.won do not change
}

// An entrant has a region of its own, so that a winner which keeps its context
// is not cancelled with the losers.
type entrant struct {
	region promise.Region
	site   promise.Site
	won    bool
}

var errLost = cancel.Reason(context.Canceled, errors.New("the race is over, and another task has won"))

func (c *contest) run(g *group) {
	switch {
	case g.n < c.need:
		g.refuse(fmt.Errorf("%w: %d given, %d needed", ErrNoTasks, g.n, c.need))
		return
	case c.need == 0:
		c.decided = true
		g.skipUnsettled(errLost)
		return
	}
	c.entrants = make([]entrant, g.n)
	for i := range c.entrants {
		e := &c.entrants[i]
		e.site = e.region.Open(&g.outer)
	}
	if c.hedge == nil {
		g.execute(promise.OpRace, g.bound)
		return
	}
	g.window = 1
	c.hedge.run(&g.fanout)
}

func (c *contest) settled(g *fanout, i int, o promise.Outcome) {
	failed := o.Err() != nil && g.record(i, o)
	if cause := c.judge(g, i, o, failed); cause != nil {
		g.cancelAll(cause)
	} else if c.hedge != nil {
		c.hedge.restart()
	}
}

// judge returns why the rest must stop, if this outcome decides the contest.
func (c *contest) judge(g *fanout, i int, o promise.Outcome, failed bool) (cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.decided:
		return nil
	case o.Err() == nil:
		c.entrants[i].won = true
		if c.winners = append(c.winners, i); len(c.winners) == c.need {
			cause = errLost
		}
	case failed:
		if c.spare--; c.spare < 0 || o.Unwound() {
			cause = g.failedCause(i, o)
		}
	}
	c.decided = cause != nil
	return cause
}

// cancel decides the contest, if nothing has, and cancels all but the winners.
func (c *contest) cancel(cause error) {
	c.mu.Lock()
	c.decided = true
	c.mu.Unlock()
	for i := range c.entrants {
		if c.isLoser(i) {
			c.entrants[i].region.Signal().Cancel(cause)
		}
	}
}

func (c *contest) won() bool          { return c.decided && len(c.winners) == c.need }
func (c *contest) isLoser(i int) bool { return c.entrants == nil || !c.entrants[i].won }

func (c *contest) close() {
	for i := range c.entrants {
		c.entrants[i].region.Close()
	}
}
