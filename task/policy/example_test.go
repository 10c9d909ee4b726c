package policy_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/policy"
)

// A twoStrikes is a toy circuit breaker that opens for good after two failures. A real program
// would use gobreaker.NewTwoStepCircuitBreaker.
type twoStrikes struct{ failures int }

func (b *twoStrikes) State() (open bool) { return b.failures >= 2 }

func (b *twoStrikes) Allow() (done func(error), err error) {
	if b.State() {
		return nil, errors.New("too many failures")
	}
	return func(err error) {
		if err != nil {
			b.failures++
		}
	}, nil
}

// After two failures the breaker opens, and Retry gives up although it has attempts left.
func ExampleBreaker() {
	breaker := policy.Breaker(new(twoStrikes))

	_, err := task.NewVoid("ask", func(context.Context) error {
		fmt.Println("calling the backend")
		return errors.New("the backend is down")
	}).
		Through(breaker).
		Retry(task.RetryPolicy{MaxAttempts: 10, InitialDelay: time.Microsecond}).
		Await(context.Background())
	fmt.Println("breaker open:", errors.Is(err, policy.ErrBreakerOpen))
	// Output:
	// calling the backend
	// calling the backend
	// breaker open: true
}

// A quota is a toy rate limiter that never gets new tokens. A real program would use
// rate.NewLimiter from golang.org/x/time/rate.
type quota struct{ tokens int }

func (q *quota) Allow() bool {
	if q.tokens == 0 {
		return false
	}
	q.tokens--
	return true
}

func (q *quota) Wait(context.Context) error {
	if !q.Allow() {
		return errors.New("the quota is used up")
	}
	return nil
}

// With MaxWait(0), a server refuses the requests that are over the limit instead of delaying them.
func ExampleRateLimit() {
	rateLimit := policy.RateLimit(&quota{tokens: 2}, policy.MaxWait(0))
	handle := func(context.Context) (string, error) { return "200 OK", nil }

	for range 3 {
		status, err := task.New("handle", handle).Through(rateLimit).Await(context.Background())
		if errors.Is(err, policy.ErrRateLimited) {
			status = "429 Too Many Requests"
		}
		fmt.Println(status)
	}
	// Output:
	// 200 OK
	// 200 OK
	// 429 Too Many Requests
}

// Each tenant has its own rate limit, so a busy tenant does not affect the others.
func ExamplePerKey() {
	tenants := policy.PerKey(10*time.Minute, func(string) task.Policy {
		return policy.RateLimit(&quota{tokens: 2}, policy.MaxWait(0))
	})
	handle := func(context.Context) error { return nil }

	for _, tenant := range []string{"acme", "acme", "acme", "globex"} {
		_, err := task.NewVoid("handle", handle).Through(tenants.For(tenant)).Await(context.Background())
		fmt.Println(tenant, "refused:", errors.Is(err, policy.ErrRateLimited))
	}
	// Output:
	// acme refused: false
	// acme refused: false
	// acme refused: true
	// globex refused: false
}

// While two slow calls fill the bulkhead, a third call is refused instead of piling up behind them.
func ExampleNewBulkhead() {
	bulkhead := policy.NewBulkhead(2, 0) // two calls at once, and none may wait
	started, answer := make(chan struct{}, 3), make(chan struct{})
	ask := func(ctx context.Context) error {
		_, err := task.NewVoid("ask", func(context.Context) error {
			started <- struct{}{}
			<-answer // stands in for a slow backend
			return nil
		}).Through(bulkhead).Await(ctx)
		return err
	}

	err := task.Scoped(context.Background(), func(ctx context.Context, s *task.Scope) error {
		defer close(answer)
		for range 2 {
			s.Go("request", ask)
			<-started
		}
		fmt.Println("third call refused:", errors.Is(ask(ctx), policy.ErrBulkheadFull))
		return nil
	})
	fmt.Println("first two calls:", err)
	fmt.Println("later call:", ask(context.Background()))
	// Output:
	// third call refused: true
	// first two calls: <nil>
	// later call: <nil>
}

// Without a budget, 100 requests with three attempts each would send a dead backend 300 calls.
// The budget pays for ten retries, and there are no successes to earn more.
func ExampleBudget() {
	retry := task.RetryPolicy{
		MaxAttempts:  3,
		InitialDelay: time.Microsecond,
		Budget:       policy.NewBudget(0.1, 10),
	}
	calls := 0
	for range 100 {
		_, _ = task.NewVoid("ask", func(context.Context) error {
			calls++
			return errors.New("the backend is down")
		}).Retry(retry).Await(context.Background())
	}
	fmt.Println(calls, "calls for 100 requests")
	// Output: 110 calls for 100 requests
}

// When the primary fails, Hedge asks the replica, but only while the budget can pay for it.
func ExampleHedge() {
	budget := policy.NewBudget(0.1, 1) // enough for one hedge
	primary := func(context.Context) (string, error) { return "", errors.New("the primary is down") }
	replica := func(context.Context) (string, error) { return "from the replica", nil }

	for range 2 {
		answer, err := policy.Hedge(context.Background(), budget, time.Minute,
			task.New("ask primary", primary),
			task.New("ask replica", replica))
		fmt.Printf("%q, budget spent: %t\n", answer, errors.Is(err, policy.ErrBudgetSpent))
	}
	// Output:
	// "from the replica", budget spent: false
	// "", budget spent: true
}
