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

// ErrBudgetSpent matches the error of a retry or hedge that a Budget could not pay for.
var ErrBudgetSpent = errors.New("the budget for retries and hedges is spent")

// A Budget keeps retries and hedges from multiplying the load on a backend that is failing.
// Each costs a token, and only successes earn more. Give each backend one, for the Budget of
// its task.RetryPolicy and for [Hedge]. It is safe for concurrent use.
type Budget struct {
	// All are in millionths of a token.
	balance      atomic.Int64
	most, reward int64
}

const token = 1_000_000

// NewBudget returns a Budget that holds up to burst tokens, and is full. Each Retry or Hedge that
// succeeds earns ratio of a token, so with 0.1 there is at most one retry or hedge for ten of
// those, beyond the burst. Where they are nested, each level earns. It panics unless burst is from 1 to 1e9, and ratio from 0.000001 to burst.
func NewBudget(ratio float64, burst int) *Budget {
	if ok := burst >= 1 && burst <= 1e9 && ratio*token >= 1 && ratio <= float64(burst); !ok {
		panic(fmt.Sprintf("policy: NewBudget(%v, %d); try 0.1 and 10", ratio, burst))
	}
	b := &Budget{most: int64(burst) * token, reward: int64(math.Round(ratio * token))}
	b.balance.Store(b.most)
	return b
}

// Earn counts a success.
func (b *Budget) Earn() {
	b.mustBeMade()
	b.add(b.reward)
}

// Spend takes a token, or returns ErrBudgetSpent.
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

// Hedge is task.Hedge, except that each task after the first costs a token of b, and is refused
// if there is none. One that a policy of its own refuses has sent nothing, and does not count.
// So an open breaker is passed over even when b is spent. A task that its CancelOn has stopped
// costs nothing either.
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
