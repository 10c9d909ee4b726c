package main

import (
	"context"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/policy"
	"github.com/cotask/cotask/task/taskgrpc"
)

// The loyalty service has one method, from a user's name to their points. Its messages are
// protobuf's well-known types, so that there is no code to generate.
const (
	loyaltyService = "gateway.Loyalty"
	pointsMethod   = "/" + loyaltyService + "/Points"
)

// dialLoyalty returns a connection on which every call has a timeout, a breaker and retries.
func dialLoyalty(addr string, timeout time.Duration) (*grpc.ClientConn, error) {
	breaker := newBreaker(func(err error) bool {
		return status.Code(err) != codes.Unavailable && status.Code(err) != codes.DeadlineExceeded
	})
	read := taskgrpc.Method{Timeout: timeout, Policies: []task.Policy{breaker}, Idempotent: true, Retry: retry}
	read.Retry.Budget = policy.NewBudget(0.1, 10)
	return grpc.NewClient(addr,
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithChainUnaryInterceptor(taskgrpc.UnaryClientInterceptor(read, nil)))
}

func (g *gateway) points(user string) *task.Task[*int64] {
	return task.New("load points", func(ctx context.Context) (*int64, error) {
		var points wrapperspb.Int64Value
		err := g.loyalty.Invoke(ctx, pointsMethod, wrapperspb.String(user), &points)
		return &points.Value, err
	})
}
