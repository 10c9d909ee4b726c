package stream

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/failure/cancelerr"
	"github.com/cotask/cotask/internal/observe/callsite"
	"github.com/cotask/cotask/internal/sched"
)

// Generate returns a stream of the values that body passes to yield. The stream ends when body
// returns, and fails if body returns an error. Use Generate for a source that blocks, such as a
// paginated API or a queue client. It corresponds to folly's AsyncGenerator.
//
// body runs as a task with the given name, and only while the consumer is waiting for a value:
// yield returns when the consumer asks for the next value. With [Stream.ReadAhead], body runs up to
// that many values ahead.
//
// yield may be called from any goroutine until body returns. When yield returns an error, body must
// return. yield takes the value even then, so the stream either delivers or discards every value
// that was yielded.
//
// A [task.Undo] that body registers belongs to the next value that body yields, and runs if that
// value is discarded.
//
// All the values share body's context, which is cancelled when the stream is stopped. A [task.Keep]
// postpones that cancellation only if body is inside yield at that moment. For example, suppose
// that body yields an HTTP response that has called Keep, and the loop takes the response and
// breaks. Then only the error from yield tells body to stop, and the context stays alive until the
// response is closed. If body has not returned one second later, it may be waiting for its context,
// so the context is cancelled after all.
func Generate[T any](name string, body func(ctx context.Context, yield func(T) error) error) *Stream[T] {
	if body == nil {
		panic(fmt.Sprintf("stream: Generate for %q with a nil body", name))
	}
	return buffered(name, callsite.Func(body), 0, func(t *team, out *buffer[T]) error {
		return out.untilStopped(t.Context(), func(ctx context.Context) error {
			site, g := sched.Locate(ctx), &generator{users: 1}
			g.region.OpenApart(site, &out.owner.Frame)
			g.region.ShowKeeps() // the body may yield from inside a task of its own
			defer g.leave(0)
			defer g.returned()
			defer sched.AfterFunc(ctx, func() { g.stop(ctx) })()
			err := body(g.region.Context(), func(value T) error {
				if it := out.newItem(value, g.beginYield(site.Frame())); !out.push(it) {
					panic(fmt.Sprintf("stream: yield after the body of Generate for %q has returned", name))
				}
				return g.endYield(ctx, out.awaitRoom(ctx))
			})
			if failure := cancelerr.WithoutEchoes(err, ctx, g.region.Context()); failure != nil {
				return failure
			}
			return site.Err()
		})
	})
}

// A generator is the context that the body of Generate shares with its values.
type generator struct {
	region sched.Region

	mu       sync.Mutex
	users    int         // the body, and the values that are neither delivered nor discarded yet
	yielding int         // calls of yield in progress
	searched int         // of the cleanups of the body, for Undos
	told     bool        // yield has returned that the stream is stopped
	over     bool        // the body has returned
	patience *time.Timer // cancels a body that does not return after yield has told it to
	latest   *yielded    // shared by the values since the last Keep
	claimed  int64       // the Keeps up to this mark may belong to a value that was delivered
}

// A yielded is the origin of a value. The Keeps up to mark were made before it, and so may belong to it.
type yielded struct {
	generator *generator
	mark      int64
	undos     *sched.Frame // nil if it has none
}

func (*yielded) taken() {}

func (y *yielded) delivered() { y.generator.leave(y.mark) }

func (y *yielded) discard(t *team) {
	defer y.generator.leave(0)
	if y.undos != nil {
		t.undone(y.undos.Name(), y.undos.Discard())
	}
}

func (g *generator) beginYield(body *sched.Frame) *yielded {
	mark := sched.KeepMark()
	g.mu.Lock()
	defer g.mu.Unlock()
	g.users, g.yielding = g.users+1, g.yielding+1
	if undos := body.SplitUndos(&g.searched); undos != nil {
		return &yielded{g, mark, undos}
	}
	if g.latest == nil || g.latest.mark != mark {
		g.latest = &yielded{g, mark, nil}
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
	g.stop(ctx)
	if ignored {
		g.region.Cancel(stageEnded)
	}
	return cmp.Or(cancel.Err(g.region.Context()), cancelerr.AsConsequence(sched.SparingKeeps(err))) // an echo, to groups in the body too
}

// stop cancels the body's context. If there are Keeps, and yield can tell the body to stop, it
// leaves that to the release of the last.
func (g *generator) stop(stage context.Context) {
	g.mu.Lock()
	spared := (g.yielding > 0 || g.told || g.over) && g.region.IsKept()
	if spared && g.patience == nil && !g.over {
		g.patience = time.AfterFunc(time.Second, func() { g.region.Cancel(stageEnded) })
	}
	g.mu.Unlock()
	if spared {
		g.region.Close()
	} else {
		g.region.Cancel(causeOfStop(stage))
	}
}

func (g *generator) returned() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.over = true
	if g.patience != nil {
		g.patience.Stop()
	}
}

// leave says that the body, or one of its values, has finished with the context. The last releases the Keeps that no delivered value can have.
func (g *generator) leave(claim int64) {
	g.mu.Lock()
	g.users, g.claimed = g.users-1, max(g.claimed, claim)
	last, claimed := g.users == 0, g.claimed
	g.mu.Unlock()
	if last {
		g.region.ReleaseKeeps(claimed)
		g.region.Close()
	}
}
