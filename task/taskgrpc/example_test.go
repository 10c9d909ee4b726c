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
	"github.com/cotask/cotask/task/service"
	"github.com/cotask/cotask/task/taskgrpc"
)

// A healthServer implements gRPC's standard health service with a function. In these examples it
// stands in for a service of your own.
type healthServer struct {
	health.UnimplementedHealthServer
	check func(ctx context.Context, name string) error
}

func (s healthServer) Check(ctx context.Context, req *health.HealthCheckRequest) (*health.HealthCheckResponse, error) {
	if err := s.check(ctx, req.GetService()); err != nil {
		return nil, err
	}
	return &health.HealthCheckResponse{Status: health.HealthCheckResponse_SERVING}, nil
}

// This example runs a server as a part of a service, and calls it through the client interceptor.
func Example() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Print(err)
		return
	}
	server := taskgrpc.NewServer()
	health.RegisterHealthServer(server, healthServer{check: func(context.Context, string) error { return nil }})

	conn, err := grpc.NewClient(listener.Addr().String(),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithChainUnaryInterceptor(taskgrpc.UnaryClientInterceptor(taskgrpc.Method{Timeout: 10 * time.Second}, nil)),
		grpc.WithChainStreamInterceptor(taskgrpc.StreamClientInterceptor()),
	)
	if err != nil {
		log.Print(err)
		return
	}
	defer conn.Close()

	// A real program would call service.RunUntilSignal from main.
	ctx, shutDown := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- service.Run(ctx, service.GRPC("api", server, listener)) }()

	reply, err := health.NewHealthClient(conn).Check(ctx, &health.HealthCheckRequest{})
	fmt.Println(reply.GetStatus(), err)

	shutDown()
	fmt.Println("stopped:", <-done)
	// Output:
	// SERVING <nil>
	// stopped: <nil>
}

// Each call runs as a task, so a handler can register cleanups. A function given to Undo runs only
// if the call ends with a code other than OK.
func ExampleNewServer() {
	check := func(ctx context.Context, name string) error {
		fmt.Println("server: in task", task.Stack(ctx)[0].Name)
		task.Undo(ctx, time.Second, func(context.Context) error {
			fmt.Println("server: rolling back")
			return nil
		})
		if name != "orders" {
			return status.Error(codes.NotFound, "no such service")
		}
		return nil
	}

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Print(err)
		return
	}
	server := taskgrpc.NewServer() // instead of grpc.NewServer
	health.RegisterHealthServer(server, healthServer{check: check})
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()

	// Any gRPC client can call the server.
	conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		log.Print(err)
		return
	}
	defer conn.Close()
	client := health.NewHealthClient(conn)
	for _, name := range []string{"orders", "payments"} {
		_, err := client.Check(context.Background(), &health.HealthCheckRequest{Service: name})
		fmt.Println("client:", status.Code(err))
	}
	// Output:
	// server: in task grpc.health.v1.Health/Check
	// client: OK
	// server: in task grpc.health.v1.Health/Check
	// server: rolling back
	// client: NotFound
}

// The client marks Check as idempotent, so the interceptor tries again when the server is
// unavailable. Every other method gets a single attempt.
func ExampleUnaryClientInterceptor() {
	var calls atomic.Int32
	failOnce := func(context.Context, string) error {
		if calls.Add(1) == 1 {
			return status.Error(codes.Unavailable, "warming up")
		}
		return nil
	}

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Print(err)
		return
	}
	server := grpc.NewServer() // the interceptor works with any gRPC server
	health.RegisterHealthServer(server, healthServer{check: failOnce})
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()

	write := taskgrpc.Method{Timeout: 10 * time.Second}
	read := taskgrpc.Method{
		Timeout:    10 * time.Second, // for each attempt
		Idempotent: true,
		Retry:      task.RetryPolicy{MaxAttempts: 3, InitialDelay: time.Millisecond},
	}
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

	reply, err := health.NewHealthClient(conn).Check(context.Background(), &health.HealthCheckRequest{})
	if err != nil {
		log.Print(err)
		return
	}
	fmt.Printf("%v after %d calls\n", reply.GetStatus(), calls.Load())
	// Output: SERVING after 2 calls
}
