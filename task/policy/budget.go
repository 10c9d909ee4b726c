package policy

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/cotask/cotask/task"
)

// ErrBudgetSpent matches the error of a retry or a hedge that was not made because its [Budget] had
// no token left.
var ErrBudgetSpent = errors.New("the budget for retries and hedges is spent")

// A Budget keeps retries and hedges from multiplying the load on a backend that is failing. It
// holds a balance of tokens. Each retry or hedge costs one token, and only successes earn more.
//
// Make one Budget for each backend with [NewBudget]. Put it in the Budget field of a
// [task.RetryPolicy], or pass it to [Hedge], or both. A Budget is safe for concurrent use.
type Budget struct {
	// All are in millionths of a token.
	balance      atomic.Int64
	most, reward int64
}

const token = 1_000_000

// NewBudget returns a Budget that starts with burst tokens and never holds more than that.
//
// Each Retry or [Hedge] that succeeds earns ratio tokens. For example, NewBudget(0.1, 10) allows
// ten retries or hedges at first, and after that at most one for every ten successes. If nested
// Retry or Hedge calls share the budget, each level earns tokens for its success.
//
// NewBudget panics unless burst is between 1 and 1e9, and ratio is between 0.000001 and burst.
func NewBudget(ratio float64, burst int) *Budget {
	if ok := burst >= 1 && burst <= 1e9 && ratio*token >= 1 && ratio <= float64(burst); !ok {
		panic(fmt.Sprintf("policy: NewBudget(%v, %d); try 0.1 and 10", ratio, burst))
	}
	b := &Budget{most: int64(burst) * token, reward: int64(math.Round(ratio * token))}
	b.balance.Store(b.most)
	return b
}

// Earn records a success, which adds the ratio that was passed to [NewBudget] to the balance, up to
// the burst. Retry and [Hedge] call Earn for you.
func (b *Budget) Earn() {
	b.mustBeMade()
	b.add(b.reward)
}

// Spend takes one token from the budget. If less than one token is left, Spend takes nothing and
// returns [ErrBudgetSpent]. Retry calls Spend for you before each retry.
func (b *Budget) Spend() error {
	b.mustBeMade()
	if !b.add(-token) {
		return ErrBudgetSpent
	}
	return nil
}

func (b *Budget) mustBeMade() {
	if b == nil || b.most == 0 {
		panic("policy: a Budget that was not made by NewBudget")
	}
}

// add reports false, and changes nothing, if the balance would be negative.
func (b *Budget) add(amount int64) bool {
	for {
		old := b.balance.Load()
		balance := min(old+amount, b.most)
		if balance < 0 || balance == old || b.balance.CompareAndSwap(old, balance) { // a full budget is only read
			return balance >= 0
		}
	}
}

// Hedge is like [task.Hedge], but pays for the extra load from the budget b. It starts the first
// task, starts the next task whenever a task fails or delay passes, and returns the first
// successful value. Each task after the first costs one of b's tokens. If b has no token left, that
// task is refused with [ErrBudgetSpent]. Hedge panics if b is nil.
//
// A task that is refused by one of its own policies has sent nothing to the backend, so it costs
// nothing and does not count as the first task. Hedge therefore moves on past an open breaker even
// when b is empty. A task that is stopped by its own [task.Task.CancelOn] costs nothing either.
//
// If ctx is cancelled, Hedge cancels the tasks that are running. It returns only after every
// task that it started has stopped.
func Hedge[T any](ctx context.Context, b *Budget, delay time.Duration, tasks ...*task.Task[T]) (T, error) {
	if b == nil {
		panic("policy: Hedge with a nil budget")
	}
	var sent atomic.Int64
	pay := func(ctx context.Context, call func(context.Context) error) error {
		if sent.Add(1) > 1 && !b.add(-token) {
			sent.Add(-1)
			return ErrBudgetSpent
		}
		err := call(ctx)
		if err != nil && (wasRefused(err) || ctx.Err() == nil && wasCancelled(ctx)) && sent.Add(-1) > 0 {
			b.add(token)
		}
		return err
	}
	for _, t := range tasks {
		if t != nil { // which task.Hedge reports
			t.Through(pay)
		}
	}
	v, err := task.Hedge(ctx, delay, tasks...)
	if err == nil {
		b.Earn()
	}
	return v, err
}
