package taskdebug

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/cotask/cotask/internal/container"
	"github.com/cotask/cotask/internal/sched/gls"
	"github.com/cotask/cotask/promise"
)

// A Monitor keeps track of the live tasks below a context, and remembers some that have ended.
// It is safe for concurrent use.
type Monitor struct {
	limits Limits
	epoch  time.Time // times are offsets from it, which are cheaper to read

	// The hooks go by the goroutine, and not by the task in the context: a body may wait
	// with a captured outer one.
	mine   gls.Table[strand]
	shards [shardCount]shard

	sweeper  sweeper
	evidence evidenceCache

	// These remember what is over.
	names    index[*account]
	history  history
	failures failures
	journal  journal
	links    links
}

// Limits say how long is too long. A zero field has the default.
type Limits struct {
	Turn      time.Duration // to hold an executor's turn; 1 s
	Cancelled time.Duration // to go on after a cancellation; 5 s
	Keep      time.Duration // to hold a task.Keep, or leave a response unread; 1 min
	Stalled   time.Duration // to queue behind a scope's Limit while its holders do not stir; 10 s
}

// Watch returns a context whose tasks the Monitor keeps track of.
func Watch(ctx context.Context) (context.Context, *Monitor) { return Limits{}.Watch(ctx) }

// Watch is the function Watch, with these limits.
func (l Limits) Watch(ctx context.Context) (context.Context, *Monitor) {
	m := &Monitor{epoch: time.Now(), limits: Limits{
		cmp.Or(l.Turn, time.Second), cmp.Or(l.Cancelled, 5*time.Second), cmp.Or(l.Keep, time.Minute), cmp.Or(l.Stalled, 10*time.Second),
	}}
	return promise.WithHooks(ctx, promise.Hooks{
		Queue: m.queued, Skip: m.skipped, Start: m.started, Finish: m.finished,
		Suspend: m.suspended, Resume: m.resumed, Branch: m.branched, Keep: m.kept, Retry: m.retried,
	}), m
}

func (m *Monitor) now() time.Duration { return time.Since(m.epoch) }

// clock turns what now has returned into a time.
func (m *Monitor) clock(at time.Duration) time.Time { return m.epoch.Add(at) }

const shardCount = 64

// A shard is a part of the registry, so that there is no lock that every task takes.
type shard struct {
	mu      sync.Mutex
	strands container.List[strand]
	queued  map[uint64]*record // those that have yet to begin
	keeps   container.List[keep]
	_       [64]byte
}

func (m *Monitor) shard(id uint64) *shard { return &m.shards[id%shardCount] }

// eachStrand calls fn on each strand, with its lock held and no other.
func (m *Monitor) eachStrand(fn func(*strand)) {
	var strands []*strand
	for i := range m.shards {
		sh := &m.shards[i]
		sh.mu.Lock()
		strands = slices.AppendSeq(strands[:0], sh.strands.All)
		sh.mu.Unlock()
		for _, s := range strands {
			s.mu.Lock()
			if s.top != nil && s.shard == sh { // else it has ended meanwhile, and may be in use elsewhere
				fn(s)
			}
			s.mu.Unlock()
		}
	}
}
