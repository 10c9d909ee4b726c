package stream

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/cancelerr"
	"github.com/cotask/cotask/internal/sched"
)

// Generate returns the stream of what body yields; folly calls it an AsyncGenerator.
// body runs as a task, and only while the loop waits for it: yield returns when the
// loop asks for the next value. With ReadAhead(n), it runs up to n values ahead.
//
// yield may be called from any goroutine, until body returns. It always takes the
// value, which is delivered or discarded. When it returns an error, body must stop.
//
// The values share body's context, which is cancelled when the stream is stopped. If body is
// in yield by then, a task.Keep that was made before a delivered value postpones that.
func Generate[T any](name string, body func(ctx context.Context, yield func(T) error) error) *Stream[T] {
	if body == nil {
		panic(fmt.Sprintf("stream: Generate for %q with a nil body", name))
	}
	return buffered(name, 0, func(t *team, out *buffer[T]) error {
		return out.untilStopped(t.Context(), func(ctx context.Context) error {
			site, g := sched.Locate(ctx), &generator{users: 1}
			g.region.OpenApart(&site, out.owner)
			defer g.leave(0)
			defer sched.AfterFunc(ctx, g.stop)()
			err := body(g.region.Context(), func(value T) error {
				if it := out.newItem(value, g.beginYield()); !out.push(it) {
					panic(fmt.Sprintf("stream: yield after the body of Generate for %q has returned", name))
				}
				return g.endYield(ctx, out.awaitRoom(ctx, nil))
			})
			if real := sched.Real(sched.Failed(err), ctx, g.region.Context()).Err(); real != nil {
				return real
			}
			return site.Err()
		})
	})
}

// A generator is the context that the body of Generate shares with its values.
type generator struct {
	region sched.Region

	mu       sync.Mutex
	users    int      // the body, and the values whose fate is open
	yielding int      // calls of yield in progress
	told     bool     // yield has returned that the stream is stopped
	latest   *yielded // shared by the values since the last Keep
	claimed  int      // the Keeps up to this mark may belong to a value that was delivered
}

// A yielded is the origin of a value that the Keeps up to mark may belong to.
type yielded struct {
	generator *generator
	mark      int
}

func (y *yielded) delivered()    { y.generator.leave(y.mark) }
func (y *yielded) discard(*team) { y.generator.leave(0) }

func (g *generator) beginYield() *yielded {
	mark := g.region.KeepMark()
	g.mu.Lock()
	defer g.mu.Unlock()
	g.users, g.yielding = g.users+1, g.yielding+1
	if g.latest == nil || g.latest.mark != mark {
		g.latest = &yielded{g, mark}
	}
	return g.latest
}

// endYield returns what yield should, if its wait under ctx has ended with err.
func (g *generator) endYield(ctx context.Context, err error) error {
	stopped := cancel.Is(ctx, err)
	g.mu.Lock()
	ignored := g.told
	g.yielding, g.told = g.yielding-1, g.told || stopped
	g.mu.Unlock()
	if !stopped {
		return err
	}
	if g.stop(); ignored {
		g.region.Cancel(stageEnded)
	}
	return cmp.Or(cancel.Err(g.region.Context()), cancelerr.AsConsequence(err)) // an echo, to groups in the body too
}

// stop cancels the body's context, unless values need it and yield can tell the body instead.
func (g *generator) stop() {
	g.mu.Lock()
	canBeTold := g.yielding > 0 || g.told
	g.mu.Unlock()
	if canBeTold && g.region.KeepMark() > 0 {
		g.region.Close()
	} else {
		g.region.Cancel(stageEnded)
	}
}

// leave counts a user out. The last releases the Keeps that no delivered value can have.
func (g *generator) leave(claim int) {
	g.mu.Lock()
	g.users, g.claimed = g.users-1, max(g.claimed, claim)
	last, claimed := g.users == 0, g.claimed
	g.mu.Unlock()
	if last {
		g.region.ReleaseSince(claimed)
		g.region.Close()
	}
}
