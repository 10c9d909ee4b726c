// Package policy provides circuit breakers, rate limits, bulkheads and retry budgets for tasks.
// They protect a backend from being overloaded by its callers, and protect the callers from a
// backend that is slow or failing.
//
// A policy is a [task.Policy]: a function that wraps a task and decides whether and when the task
// runs. Make each policy once for each backend, and share it among all the calls to that backend:
//
//	var (
//		breaker   = policy.Breaker(gobreaker.NewTwoStepCircuitBreaker[struct{}](settings))
//		rateLimit = policy.RateLimit(rate.NewLimiter(500, 50))
//		budget    = policy.NewBudget(0.1, 10)
//	)
//
// Apply a policy to a task with [task.Task.Through]:
//
//	price, err := task.New("load price", loadPrice).
//		Timeout(200 * time.Millisecond).
//		Through(breaker).
//		Through(rateLimit).
//		Retry(task.RetryPolicy{MaxAttempts: 3, Budget: budget}).
//		Await(ctx)
//
// Each method in the chain wraps the methods before it. Here each attempt first waits for the rate
// limit, then asks the breaker, and then has 200 ms to load the price.
//
// # Choosing a policy
//
//   - [Breaker] stops calling a backend that keeps failing. It adapts a circuit breaker such as the
//     one in github.com/sony/gobreaker/v2.
//   - [RateLimit] limits how often calls start. It adapts a rate limiter such as the one in
//     golang.org/x/time/rate.
//   - [NewBulkhead] limits how many calls are in flight at once.
//   - A [Budget] limits retries and hedges to a fraction of the successful calls.
//   - [PerKey] keeps a separate policy for each tenant or host.
//
// # Refusals
//
// A policy refuses a task by returning an error without running the task. The task's error then
// matches [task.ErrRefused], and also the reason: [ErrBreakerOpen], [ErrRateLimited] or
// [ErrBulkheadFull]. [task.Task.Retry] tries again after a refusal by a rate limit or a bulkhead,
// but not after a refusal by a breaker.
//
// The manual has more: https://github.com/cotask/cotask/blob/main/docs/policies.md
package policy
