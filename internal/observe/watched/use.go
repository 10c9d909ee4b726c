package watched

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/cotask/cotask/internal/sched"
)

// A Use says when a kept result was last read. Its methods do nothing if it is nil.
type Use struct {
	reading atomic.Int32
	last    atomic.Int64
}

type useKey struct{}

// KeepInUse is task.Keep for a result whose reads are known. The Use is nil unless hooks watch.
func KeepInUse(ctx context.Context) (use *Use, release func()) {
	if sched.Locate(ctx).Hooks() != nil {
		use = new(Use)
		ctx = context.WithValue(ctx, useKey{}, use)
	}
	return use, sched.Keep(ctx)
}

// UseIn returns the Use in the context that a Keep hook was given, or nil.
func UseIn(ctx context.Context) *Use {
	use, _ := ctx.Value(useKey{}).(*Use)
	return use
}

// Begin is called before a read.
func (u *Use) Begin() {
	if u != nil {
		u.reading.Add(1)
	}
}

// End is called after it.
func (u *Use) End() {
	if u != nil {
		u.last.Store(time.Now().UnixNano())
		u.reading.Add(-1)
	}
}

// Within reports whether a read is under way, or has ended in the last d.
func (u *Use) Within(d time.Duration) bool {
	return u != nil && (u.reading.Load() > 0 || time.Since(time.Unix(0, u.last.Load())) < d)
}
