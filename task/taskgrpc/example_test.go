package taskgrpc_test

import (
	"context"
	"fmt"
	"log"
	"net"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/taskgrpc"
)

// A slowStarter fails its first call.
type slowStarter struct {
	health.UnimplementedHealthServer
	warm atomic.Bool
}

func (s *slowStarter) Check(ctx context.Context, _ *health.HealthCheckRequest) (*health.HealthCheckResponse, error) {
	fmt.Println("in task", task.Stack(ctx)[0].Name)
	if !s.warm.Swap(true) {
		return nil, status.Error(codes.Unavailable, "warming up")
	}
	return &health.HealthCheckResponse{Status: health.HealthCheckResponse_SERVING}, nil
}

func Example() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Print(err)
		return
	}
	server := taskgrpc.NewServer()
	health.RegisterHealthServer(server, new(slowStarter))
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()

	write := taskgrpc.Method{Timeout: 10 * time.Second}
	read := taskgrpc.Method{Timeout: 10 * time.Second, Idempotent: true, Retry: task.RetryPolicy{MaxAttempts: 3}}
	conn, err := grpc.NewClient(listener.Addr().String(),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithChainUnaryInterceptor(taskgrpc.UnaryClientInterceptor(write, map[string]taskgrpc.Method{
			health.Health_Check_FullMethodName: read,
		})),
	)
	if err != nil {
		log.Print(err)
		return
	}
	defer conn.Close()

	reply, err := health.NewHealthClient(conn).Check(context.Background(), new(health.HealthCheckRequest))
	fmt.Println(reply.GetStatus(), err)
	// Output:
	// in task grpc.health.v1.Health/Check
	// in task grpc.health.v1.Health/Check
	// SERVING <nil>
}
