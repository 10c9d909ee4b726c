package taskdebug

import (
	"maps"
	"sync"
	"time"
)

// evidence returns the stack of o's goroutine for a finding. It is absent if the goroutine has
// since waited or been woken, because the stack would then not show what the finding is about.
func (in *inquiry) evidence(o *observed) part {
	for o.above != nil {
		o = o.above
	}
	key, cache := evidenceKey{o.id, o.strandState}, &in.monitor.evidence
	if p, ok := cache.get(key, in.at); ok {
		return p
	}
	p := in.partOf(o)
	if p.stack == nil || o.hasMoved() {
		return part{}
	}
	cache.put(key, p, in.at, in.at+pauseAfter(in.profileTook))
	return p
}

// An evidenceCache has the stacks of the latest findings. A goroutine profile takes time for every
// goroutine in the process, and the page would otherwise ask for one at each refresh. A stack is
// used again only for a pause, which is a few milliseconds unless the process is very large.
type evidenceCache struct {
	mu      sync.Mutex
	entries map[evidenceKey]cachedPart
	purged  time.Duration
}

// An evidenceKey is a task on a goroutine that has neither waited nor been woken.
type evidenceKey struct {
	id uint64
	strandState
}

type cachedPart struct {
	part
	until time.Duration
}

func (c *evidenceCache) get(key evidenceKey, now time.Duration) (part, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	entry := c.entries[key]
	return entry.part, now < entry.until
}

func (c *evidenceCache) put(key evidenceKey, p part, now, until time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries == nil {
		c.entries = map[evidenceKey]cachedPart{}
	}
	if c.purged != now { // once for each inquiry
		c.purged = now
		maps.DeleteFunc(c.entries, func(_ evidenceKey, entry cachedPart) bool { return entry.until <= now })
	}
	c.entries[key] = cachedPart{p, until}
}
