package policy

import (
	"context"
	"errors"
	"math"
	"reflect"
	"sync"
	"sync/atomic"
	"time"
)

// A tokenBucket is a *rate.Limiter.
type tokenBucket interface {
	Limiter
	AllowN(at time.Time, n int) bool
	Burst() int
	TokensAt(at time.Time) float64
}

// A queuedBucket is a tokenBucket whose waiters form a queue, of which only the first calls Wait.
//
// Each call of rate.Limiter.Wait reserves a token, and one that is cancelled gives its token back
// only if no later one is reserved. So if all called it, a burst of cancelled tasks would use up
// the tokens of seconds to come.
type queuedBucket struct {
	bucket  tokenBucket
	key     any // in queues
	maxWait time.Duration
}

func (b queuedBucket) Allow() bool {
	_, othersWait := queues.Load(b.key)
	return !othersWait && b.bucket.Allow()
}

var errTokenTooLate = errors.New("the token would come after the deadline")

func (b queuedBucket) Wait(ctx context.Context) error {
	arrived := time.Now()
	q, err := b.join(ctx)
	if err != nil {
		return err
	}
	defer q.leave(b.key)
	select {
	case q.front <- struct{}{}:
		defer func() { <-q.front }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if ctx.Err() == nil && q.takeOverdue(b.bucket, arrived) {
		return nil
	}
	for {
		err := q.waitAtFront(ctx, b.bucket)
		if err != errRateChanged { //nolint:errorlint // it is ours
			return err
		}
	}
}

// A tokenQueue holds the tasks that wait for one tokenBucket.
type tokenQueue struct {
	length  atomic.Int64  // negative once the queue has been taken out of queues
	front   chan struct{} // full while a task is at the front
	lastDue time.Time     // when the latest token was due; it belongs to the task at the front

	mu           sync.Mutex // guards the rest
	reservedRate float64    // the bucket's, when the task at the front began to wait
	wakeFront    func()     // nil until one has
}

// queues has a *tokenQueue for each bucket that tasks are waiting for. They are kept here and not
// in a policy, since a program may call RateLimit for each task.
var queues sync.Map

// join counts a task into the bucket's queue, unless its wait would be too long. A task that is refused
// is never counted, or under a flood such tasks would make the queue look too long to each other.
func (b queuedBucket) join(ctx context.Context) (*tokenQueue, error) {
	for {
		found, exists := queues.Load(b.key)
		q, _ := found.(*tokenQueue)
		var ahead int64
		if exists {
			q.wakeIfRateChanged(b.bucket)
			ahead = q.length.Load()
		}
		if ahead < 0 {
			queues.CompareAndDelete(b.key, q)
			continue
		}
		if err := b.refusal(ctx, ahead); err != nil {
			return nil, err
		}
		if !exists {
			found, _ = queues.LoadOrStore(b.key, &tokenQueue{front: make(chan struct{}, 1)})
			q = found.(*tokenQueue)
		}
		if q.length.CompareAndSwap(ahead, ahead+1) {
			return q, nil
		}
	}
}

// refusal returns why a task with that many ahead of it must not wait, or nil.
func (b queuedBucket) refusal(ctx context.Context, ahead int64) error {
	if deadline, ok := ctx.Deadline(); ok && isDueAfter(b.bucket, ahead, time.Until(deadline)) {
		return errTokenTooLate
	}
	if b.maxWait != noMaxWait && isDueAfter(b.bucket, ahead, b.maxWait) {
		return errWaitTooLong
	}
	return nil
}

func (q *tokenQueue) leave(key any) {
	if q.length.Add(-1) == 0 && q.length.CompareAndSwap(0, math.MinInt64) {
		queues.CompareAndDelete(key, q)
	}
}

var errRateChanged = errors.New("the rate has changed")

// waitAtFront is b.Wait, but returns errRateChanged if wakeIfRateChanged has ended it.
func (q *tokenQueue) waitAtFront(ctx context.Context, b tokenBucket) error {
	wait, wake := context.WithCancel(ctx)
	defer wake()
	q.mu.Lock()
	q.reservedRate, q.wakeFront = perSecond(b), wake
	q.mu.Unlock()
	err := b.Wait(wait)
	if err != nil && wait.Err() == context.Canceled && ctx.Err() == nil {
		return errRateChanged
	}
	return err
}

// wakeIfRateChanged makes the task at the front take a new reservation after a SetLimit. Its old
// one may be hours away, and every later task would have to wait behind it.
func (q *tokenQueue) wakeIfRateChanged(b tokenBucket) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.wakeFront != nil && perSecond(b) != q.reservedRate {
		q.wakeFront()
	}
}

// perSecond returns the rate of b, or infinity if it is unknown. The result of the method Limit
// cannot be named without importing x/time.
func perSecond(b tokenBucket) float64 {
	limit := reflect.ValueOf(b).MethodByName("Limit")
	if !limit.IsValid() || limit.Type().NumIn() != 0 || limit.Type().NumOut() != 1 || limit.Type().Out(0).Kind() != reflect.Float64 {
		return math.Inf(1)
	}
	return limit.Call(nil)[0].Float()
}

// isDueAfter reports whether a task with that many ahead of it would wait longer than d for its token.
func isDueAfter(b tokenBucket, ahead int64, d time.Duration) bool {
	const rounding = 1e-9
	tokens := b.TokensAt(time.Now())
	if tokens < -rounding && ahead > 0 {
		ahead-- // the first has reserved its token, so that is counted already
	}
	return float64(ahead+1)-tokens > perSecond(b)*d.Seconds()+rounding
}

// takeOverdue takes a token that has been lost because the queue moved too slowly, if there is one.
//
// A timer can fire a millisecond late. At thousands of tokens a second, a small bucket overflows
// meanwhile, and the tasks would get only a part of their rate. So the task takes its token as of
// the time when that was due.
func (q *tokenQueue) takeOverdue(b tokenBucket, arrived time.Time) bool {
	now, interval := time.Now(), float64(time.Second)/perSecond(b)
	tokens, due := b.TokensAt(now), q.lastDue.Add(time.Duration(math.Ceil(interval)))
	if due.Before(arrived) {
		due = arrived
	}
	if tokens >= float64(b.Burst()) && due.Before(now) && b.AllowN(due, 1) {
		q.lastDue = due
		return true
	}
	q.lastDue = now.Add(time.Duration(math.Ceil(max(1-tokens, 0) * interval)))
	return false
}
