package main

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/sony/gobreaker/v2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/policy"
)

// The loyalty service has one method, from a user's name to their points. Its messages are
// protobuf's well-known types, so that there is no code to generate.
const loyaltyService, pointsMethod = "gateway.Loyalty", "Points"

// loyalty is the client of the gRPC backend.
type loyalty struct {
	conn    *grpc.ClientConn
	timeout time.Duration
	breaker task.Policy
	retry   task.RetryPolicy
}

func newLoyalty(conn *grpc.ClientConn, timeout time.Duration) *loyalty {
	breaker := gobreaker.NewTwoStepCircuitBreaker[struct{}](gobreaker.Settings{
		Timeout:      5 * time.Second,
		IsSuccessful: func(err error) bool { return !isTransient(err) },
	})
	l := &loyalty{conn: conn, timeout: timeout, breaker: policy.Breaker(breaker), retry: retry}
	l.retry.RetryIf, l.retry.Budget = isTransient, policy.NewBudget(0.1, 10)
	return l
}

func isTransient(err error) bool {
	return status.Code(err) == codes.Unavailable || status.Code(err) == codes.DeadlineExceeded
}

func (l *loyalty) points(user string) *task.Task[*int64] {
	return task.New("load points", func(ctx context.Context) (*int64, error) {
		var points wrapperspb.Int64Value
		err := l.conn.Invoke(ctx, "/"+loyaltyService+"/"+pointsMethod, wrapperspb.String(user), &points)
		return &points.Value, err
	}).Timeout(l.timeout).Through(l.breaker).Retry(l.retry)
}

// loyaltyServer stands in for that backend.
func (b *backends) loyaltyServer(opts ...grpc.ServerOption) *grpc.Server {
	points := func(_ any, ctx context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
		var user wrapperspb.StringValue
		if err := decode(&user); err != nil {
			return nil, err
		}
		if rand.Float64() < b.faults {
			return nil, status.Error(codes.Unavailable, "overloaded")
		}
		return wrapperspb.Int64(100 * int64(len(user.Value))), task.Sleep(ctx, b.latency)
	}
	server := grpc.NewServer(opts...)
	server.RegisterService(&grpc.ServiceDesc{ServiceName: loyaltyService, Methods: []grpc.MethodDesc{{MethodName: pointsMethod, Handler: points}}}, nil)
	return server
}
