package taskdebug

import (
	"context"
	"sync"
	"time"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/list"
	"github.com/cotask/cotask/promise"
)

// A strand is the tasks on one goroutine, each of which awaits the next.
type strand struct {
	node  list.Node[strand] // guarded by its shard
	first record
	spare *record // a cleared one, which only the strand's goroutine knows of

	mu        sync.Mutex // guards the rest, and the records
	top       *record
	turnSince time.Duration // when the goroutine last got a turn
}

// A record is one live task.
type record struct {
	id, parent uint64
	name       string
	body       uintptr
	executor   executor.Executor
	ctx        context.Context
	isBranch   bool
	activity
	born, running, queued time.Duration // the rest of its age is spent parked

	below        *record       // the task on this goroutine that awaits it
	resume       activity      // what below goes back to
	cancellation *cancellation // nil until the task is old enough to be worth watching
}

// An activity is what a task has been doing since some time.
type activity struct {
	state   State
	op      promise.Op
	blocker promise.Blocker
	since   time.Duration
}

func (r *record) describe(ctx context.Context, t promise.Info) {
	r.id, r.parent, r.name, r.body, r.executor, r.ctx = t.ID, t.ParentID, t.Name, t.Body, t.Executor, ctx
}

func (r *record) become(a activity, now time.Duration) {
	switch r.state {
	case Running:
		r.running += now - r.since
	case Queued:
		r.queued += now - r.since
	}
	r.activity, r.since = a, now
}
