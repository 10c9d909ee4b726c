package task

import (
	"math/rand/v2"
	"runtime"
	"runtime/pprof"
	"sync"

	"github.com/cotask/cotask/internal/gls"
	"github.com/cotask/cotask/internal/list"
	"github.com/cotask/cotask/promise"
)

// A crew finds runners for the fanouts that one goroutine has open.
//
// A goroutine for each piece is wasted on short ones, but any piece may block,
// and its siblings must still run. So the invariant is: while an open fanout
// wants another runner, a spare goroutine is on its way. A spare that arrives
// sends for the next and becomes a runner. If the pieces are short, they are all
// over before it does.
type crew struct {
	mu      sync.Mutex
	open    list.List[fanout] // outermost first
	pending bool              // a spare has been started and has yet to arrive
}

// staffing is a fanout's part in a crew, and is guarded by that crew's mutex.
type staffing struct {
	crew    crew // used only if its goroutine has no other
	node    list.Node[fanout]
	helpers int // runners other than the first
	stalls  int // how many spares in a row found that no piece had ended
	seen    int // untaken pieces, when the last spare arrived
}

// crews lets nested fanouts share a spare.
var crews gls.Table[crew]

const (
	// After floodAfter stalls the pieces are taken to be blocking, and each gets
	// a goroutine at once: a chain of spares would start them at half the pace.
	floodAfter = 3

	// A goroutine that fans out again and again without blocking leaves a spare
	// behind each time. It yields about this often so that they cannot pile up.
	yieldEvery = 128
)

// lead makes this goroutine the fanout's first runner.
func (g *fanout) lead() {
	if g.window > 1 {
		c := g.enlist()
		defer c.delist(g)
	}
	g.work.runner()
}

// A shift is one runner's progress. Each kind of work has the loop itself:
//
//	s := shift{fanout: &g.fanout}
//	defer s.end()
//	for s.next() {
//		s.finished(run piece s.i)
//	}
//
// A shared loop would call the piece through an interface, and those frames make
// the stack of a task that blocks in a select outgrow its first 2 KB.
type shift struct {
	*fanout
	i       int
	done    int  // pieces that this runner has ended
	running bool // piece i
}

func (s *shift) next() bool {
	s.i, s.running = s.take()
	return s.running
}

func (s *shift) finished(o promise.Outcome) {
	if s.racing || o.Err() != nil {
		s.policy.settled(s.fanout, s.i, o)
	}
	s.done++
}

// end must be deferred directly. If a piece has taken the runner down with it,
// end settles that piece and starts another runner.
func (s *shift) end() {
	if s.running {
		s.finished(s.work.unwound(s.i, recover()))
		if s.untaken() > 0 {
			go s.work.runner()
		}
	}
	s.ended(s.done)
}

func (g *fanout) enlist() *crew {
	c := &g.crew
	if gls.Fast {
		if outer := crews.Get(); outer != nil {
			c = outer
		} else {
			crews.Set(c)
		}
	}
	c.mu.Lock()
	c.open.Push(&g.node, g)
	g.seen = g.n
	send := !c.pending
	c.pending = true
	c.mu.Unlock()
	if send {
		go c.spare()
	}
	return c
}

func (c *crew) delist(g *fanout) {
	c.mu.Lock()
	if g.untaken() == 0 { // else the first runner was replaced, and g still needs spares
		c.open.Remove(&g.node)
	}
	pending := c.pending
	c.mu.Unlock()
	if c != &g.crew {
		return
	}
	if gls.Fast {
		crews.Clear()
	}
	if pending && rand.Uint32()%yieldEvery == 0 {
		runtime.Gosched()
	}
}

func (c *crew) spare() {
	g, extra, again := c.assign()
	if again {
		go c.spare()
	}
	if g == nil {
		return
	}
	pprof.SetGoroutineLabels(g.site.Context())
	if extra > 0 {
		g.flood(extra)
	}
	g.work.runner()
}

// assign gives a spare the outermost fanout that wants it, which is likely to
// have the largest pieces. It also says how many more runners to start for that
// one, and whether another spare is needed.
func (c *crew) assign() (g *fanout, extra int, again bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for g == nil && c.open.Len() > 0 {
		front := c.open.Front()
		untaken := front.untaken()
		wanted := min(untaken, front.window-1-front.helpers)
		if wanted > 0 {
			g = front
			if g.stalls++; g.seen-untaken > 1 {
				g.stalls = 0
			}
			if g.stalls >= floodAfter {
				extra = wanted - 1
			}
			g.seen = untaken
			g.helpers += 1 + extra
		}
		if wanted <= 1+extra {
			c.open.Pop()
		}
	}
	c.pending = c.open.Len() > 0
	return g, extra, c.pending
}

func (g *fanout) flood(runners int) {
	runner := g.work.runner // one closure for all
	for ; runners > 0 && g.untaken() > 0; runners-- {
		go runner()
	}
}
