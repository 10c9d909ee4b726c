package sched

import (
	"math/rand/v2"
	"runtime"
	"sync"

	"github.com/cotask/cotask/internal/gls"
	"github.com/cotask/cotask/internal/list"
)

// A crew finds runners for the groups that one goroutine has open.
//
// A goroutine for each piece is wasted on short ones, but any piece may block, and its
// siblings must still run. So the invariant is: while an open group wants another runner,
// a spare goroutine is on its way. A spare that arrives sends for the next and becomes a
// runner. If the pieces are short, they are all over before it does.
type crew struct {
	goroutine uintptr // that made it; zero if finding that out is slow

	mu      sync.Mutex
	open    list.List[Group] // those that want runners, outermost first
	pending bool             // a spare has been started and has yet to arrive
}

// staffing is a group's part in a crew, and is guarded by that crew's mutex.
type staffing struct {
	ownCrew crew // used only if its goroutine has no other
	node    list.Node[Group]
	runners int
	stalls  int // how many spares in a row found that no piece had ended
	seen    int // untaken pieces, when the last spare arrived
}

const (
	// After floodAfter stalls the pieces are taken to be blocking, and each gets
	// a goroutine at once: a chain of spares would start them at half the pace.
	floodAfter = 3

	// A flood yields after this many goroutines. If the pieces were only held up for
	// a moment, by a lock say, those finish them off, and no more are needed.
	floodWave = 1024

	// A goroutine that fans out again and again without blocking leaves a spare
	// behind each time. It yields about this often so that they cannot pile up.
	yieldEvery = 128
)

// enlist puts g in a crew. A group that one of its pieces opens on this goroutine shares
// that crew, and so its spare. No piece may have begun.
func (g *Group) enlist() *crew {
	c := &g.ownCrew
	if gls.Fast {
		c.goroutine = gls.ID()
		if g.view.crew != nil && g.view.crew.goroutine == c.goroutine {
			c = g.view.crew
		}
		g.view.crew = c
	}
	g.holder.Enter() // for the pieces that have yet to find a runner
	c.mu.Lock()
	defer c.mu.Unlock()
	c.open.Push(&g.node, g)
	g.seen = g.pieces
	if !c.pending {
		c.sendSpare(g)
	}
	return c
}

func (c *crew) sendSpare(g *Group) {
	c.pending = true
	go c.spare(g.Inner.Gate(OpSpare, nil))
}

// delist is for the owner, once it has run what it can.
func (c *crew) delist(g *Group) {
	c.mu.Lock()
	if g.untaken() == 0 { // else the owner is not a runner, or no longer, and g still needs spares
		c.remove(g)
	}
	pending := c.pending
	c.mu.Unlock()
	if c == &g.ownCrew && pending && rand.Uint32()%yieldEvery == 0 {
		runtime.Gosched()
	}
}

func (c *crew) remove(g *Group) {
	if c.open.Remove(&g.node) {
		g.holder.Leave()
	}
}

func (c *crew) spare(gate Gate) {
	gate.Pass()
	if g := c.assign(); g != nil && !g.helpAsStrand() {
		g.runner(true)
	}
}

// assign returns the group for a spare that has arrived, or nil. That is the outermost which
// wants a runner, since it is likely to have the largest pieces.
func (c *crew) assign() *Group {
	var chosen *Group
	var extra int
	c.mu.Lock()
	for chosen == nil && c.open.Len() > 0 {
		g := c.open.Front()
		untaken := g.untaken()
		wanted := min(untaken, g.window-g.runners)
		if wanted > 0 {
			g.stalls++
			if g.seen-untaken > 1 {
				g.stalls = 0
			}
			if g.stalls >= floodAfter {
				extra = wanted - 1
			}
			chosen, g.seen, g.runners = g, untaken, g.runners+1+extra
			g.holder.addStrands(1 + extra)
		}
		if wanted <= 1+extra {
			c.remove(g)
		}
	}
	c.pending = false
	if c.open.Len() > 0 {
		c.sendSpare(c.open.Front())
	}
	c.mu.Unlock()
	if extra > 0 {
		chosen.flood(extra)
	}
	return chosen
}

func (g *Group) flood(runners int) {
	for ; runners > 0 && g.untaken() > 0; runners-- {
		g.hire()
		if runners%floodWave == 0 {
			runtime.Gosched()
		}
	}
	g.holder.addStrands(-runners)
}
