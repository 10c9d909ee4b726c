package taskdebug

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/cotask/cotask/internal/container"
	"github.com/cotask/cotask/internal/observe/callsite"
	"github.com/cotask/cotask/internal/observe/watched"
	"github.com/cotask/cotask/promise"
)

// A keep is a task.Keep that has yet to be released.
type keep struct {
	node  container.Node[keep]
	task  string
	id    uint64
	body  uintptr
	trace trace.TraceID
	site  callsite.Site
	use   *watched.Use // nil unless it is a response body's
	since time.Duration
}

func (m *Monitor) kept(ctx context.Context, t promise.Info) (released func()) {
	k := &keep{task: t.Name, id: t.ID, body: t.Body, trace: trace.SpanContextFromContext(ctx).TraceID(), site: callsite.Here(), use: watched.UseIn(ctx)}
	defer m.stir()
	sh := m.shard(t.ID)
	sh.mu.Lock()
	defer sh.mu.Unlock()
	k.since = m.now()
	sh.keeps.Push(&k.node, k)
	return func() {
		defer m.stir()
		sh.mu.Lock()
		defer sh.mu.Unlock()
		sh.keeps.Remove(&k.node)
	}
}

func (k *keep) isOverdue(now, limit time.Duration) bool {
	return now-k.since >= limit && !k.use.Within(limit)
}

func (in *inquiry) unreleasedKeeps() []lead {
	m, now, all := in.monitor, in.at, tally[*keep]{}
	for i := range m.shards {
		sh := &m.shards[i]
		sh.mu.Lock()
		for k := range sh.keeps.All {
			if k.isOverdue(now, m.limits.Keep) {
				all.add(fmt.Sprint(withoutIDs(k.task), "\x00", k.body), k, now-k.since)
			}
		}
		sh.mu.Unlock()
	}
	return all.leads(UnreleasedKeep, func(k *keep) Finding {
		s, who := part{stack: &stack{frames: k.site.Frames()}}, title(k.task, k.id)
		f := Finding{TaskID: k.id, Task: k.task, Since: m.clock(k.since), At: cmp.Or(s.site(), definition(k.body)), Stack: s.String(),
			Message: fmt.Sprintf("task %s called Keep %s ago, and it has not been released", who, brief(now-k.since))}
		if k.use != nil {
			f.At, f.Message = definition(k.body), fmt.Sprintf("the response of task %s came %s ago, and is neither closed nor being read", who, brief(now-k.since))
		}
		if k.trace.IsValid() {
			f.TraceID = k.trace.String()
		}
		return f
	})
}
