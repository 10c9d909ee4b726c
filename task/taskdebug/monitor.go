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

// A Monitor keeps track of the live tasks that run under a context, and keeps statistics and
// examples of the tasks that have ended. Make one with [Watch]. Read it with [Monitor.Snapshot], or
// serve it as a [net/http.Handler].
//
// A Monitor is safe for concurrent use. Its memory is bounded, and it keeps neither the context nor
// the result of a task that has ended.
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

// Limits says how long each kind of problem must last before a [Monitor] reports it as a [Finding].
// A field that is zero has its default value. Call [Limits.Watch] to make a Monitor with these
// limits.
type Limits struct {
	// Turn is how long a task may keep an executor's turn without a break before it is reported as
	// [HeldTurn]. The default is 1 second.
	Turn time.Duration

	// Cancelled is how long a task may go on after its context was cancelled before it is reported
	// as [IgnoredCancellation]. The default is 5 seconds.
	Cancelled time.Duration

	// Keep is how long a call of task.Keep may stay unreleased before it is reported as
	// [UnreleasedKeep]. For a response from package taskhttp, Keep is how long the open body may go
	// without being read. The default is 1 minute.
	Keep time.Duration

	// Stalled is how long a task may be queued behind a scope's Limit, while none of the tasks that
	// have a slot makes progress, before the Monitor reports [StalledLimit]. The default is 10
	// seconds.
	Stalled time.Duration
}

// Watch returns a context derived from ctx, and a new [Monitor] that keeps track of every task that
// runs under that context. The Monitor uses the default [Limits], and does not need to be stopped
// or closed.
//
// To find the stacks of tasks, the Monitor gives each goroutine that runs a watched task the pprof
// label "task.slot".
func Watch(ctx context.Context) (context.Context, *Monitor) { return Limits{}.Watch(ctx) }

// Watch is like the function [Watch], but the Monitor uses the limits in l.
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
