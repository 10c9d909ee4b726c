package promise_test

import (
	"context"
	"fmt"
	"time"

	"github.com/cotask/cotask/promise"
)

// An alarm is an Awaiter for a point in time.
type alarm time.Time

func (a alarm) Ready() bool                { return time.Until(time.Time(a)) <= 0 }
func (a alarm) Result() (time.Time, error) { return time.Time(a), nil }

// Suspend starts a timer. The timer's Stop method does just what abort must do: it returns true
// if it prevented the call of wake.
func (a alarm) Suspend(wake func()) (abort func() bool) {
	return time.AfterFunc(time.Until(time.Time(a)), wake).Stop
}

// This Awaiter waits for a point in time. A caller that is cancelled leaves no timer behind.
func ExampleAwait() {
	_, err := promise.Await(context.Background(), alarm(time.Now().Add(time.Millisecond)))
	fmt.Println("in a millisecond:", err)

	ctx, cancel := context.WithTimeout(context.Background(), time.Millisecond)
	defer cancel()
	_, err = promise.Await(ctx, alarm(time.Now().Add(time.Hour)))
	fmt.Println("in an hour:", err)
	// Output:
	// in a millisecond: <nil>
	// in an hour: context deadline exceeded
}
