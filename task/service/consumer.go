package service

import (
	"context"
	"fmt"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/observe/callsite"
)

// Consumer returns a part for work that has to finish what it has taken, such as the messages of a
// queue. The part is ready at once.
//
// When the part begins to stop, the token fires, and consume has the part's Grace to return. Pass the token to
// a stream's Until, or stop taking work in some other way. After the grace ctx is cancelled, and that is
// an error. If consume returns nil before the service has begun to stop, it has failed with [ErrReturned].
//
// You may give the part a Stop, such as one that unsubscribes. It is called once the token has fired, and
// shares the grace with consume.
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
