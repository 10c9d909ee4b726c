package service

import (
	"context"
	"fmt"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/observe/callsite"
)

// Consumer returns a part for work that must finish what it has started, such as handling the
// messages that it has taken from a queue. The part calls consume, and is ready immediately.
//
// When the part begins to stop, the service cancels the token stop, but not ctx. The function
// consume should then take no more messages, finish the ones that it has, and return. It can select
// on stop.Done(), or pass stop to the Until method of a stream. If consume has not returned within
// the part's Grace, the service cancels ctx and records an error.
//
// If consume returns nil before the service has begun to stop, the part fails with [ErrReturned].
// Set the part's Restart field to call consume again after a failure.
//
// You may also give the part a Stop function, for example to unsubscribe. The service calls Stop
// after cancelling the token. Stop and consume then share one grace period.
//
// Consumer panics if consume is nil.
func Consumer(name string, consume func(ctx context.Context, stop cancel.Token) error) Part {
	if consume == nil {
		panic(fmt.Sprintf("service: Consumer for %q with a nil function", name))
	}
	run := func(ctx context.Context, ready func()) error {
		ready()
		return consume(ctx, Stopping(ctx))
	}
	return Part{Name: name, Run: run, isConsumer: true}.withSource(callsite.Func(consume))
}
