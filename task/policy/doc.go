// Package policy protects a backend from its callers, and them from it.
//
//	guard, pace := policy.Breaker(breaker), policy.RateLimit(limiter) // once for each backend
//
//	task.New("load price", load).
//		Timeout(200 * time.Millisecond).
//		Through(guard).
//		Through(pace).
//		Retry(task.RetryPolicy{MaxAttempts: 3, Budget: budget})
//
// [Breaker] and [RateLimit] adapt those of other libraries, such as sony/gobreaker and
// x/time/rate. [NewBulkhead] bounds the calls in flight, and a [Budget] the retries and hedges.
// [PerKey] keeps a separate policy for each tenant or host.
//
// When a policy refuses a task, the error matches task.ErrRefused as well as the reason.
package policy
