package taskgrpc_test

import (
	"context"
	"net"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/test/bufconn"

	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task/taskgrpc"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	checkName = "grpc.health.v1.Health/Check"
	watchName = "grpc.health.v1.Health/Watch"
)

var serving = &health.HealthCheckResponse{Status: health.HealthCheckResponse_SERVING}

// A backend handles the unary method Check and the streaming method Watch with one function.
// Watch sends a message first.
type backend struct {
	health.UnimplementedHealthServer
	handle func(context.Context) error
}

func (b backend) Check(ctx context.Context, _ *health.HealthCheckRequest) (*health.HealthCheckResponse, error) {
	return serving, b.handle(ctx)
}

func (b backend) Watch(_ *health.HealthCheckRequest, stream health.Health_WatchServer) error {
	if err := stream.Send(serving); err != nil {
		return err
	}
	return b.handle(stream.Context())
}

func newServer(handle func(context.Context) error, opts ...grpc.ServerOption) *taskgrpc.Server {
	server := taskgrpc.NewServer(opts...)
	health.RegisterHealthServer(server, backend{handle: handle})
	return server
}

func listen(t *testing.T) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	return listener
}

func dial(t *testing.T, address string, opts ...grpc.DialOption) *grpc.ClientConn {
	conn, err := grpc.NewClient("passthrough:///"+address, append(opts, grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// onLoopback serves until the test ends, and returns a connection.
func onLoopback(t *testing.T, server *taskgrpc.Server, opts ...grpc.DialOption) *grpc.ClientConn {
	listener := listen(t)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return dial(t, listener.Addr().String(), opts...)
}

// inMemory is onLoopback for a test on fake time, which stands still while a socket is being read.
func inMemory(t *testing.T, server *taskgrpc.Server, opts ...grpc.DialOption) *grpc.ClientConn {
	listener := bufconn.Listen(1 << 16)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	connect := func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) }
	return dial(t, "memory", append(opts, grpc.WithContextDialer(connect))...)
}

func check(ctx context.Context, conn *grpc.ClientConn, opts ...grpc.CallOption) error {
	_, err := health.NewHealthClient(conn).Check(ctx, new(health.HealthCheckRequest), opts...)
	return err
}

// traceCalls has the calls of server traced.
func traceCalls(server *taskgrpc.Server) *testkit.Spans {
	ctx, spans := testkit.RecordSpans(context.Background())
	server.SetBaseContext(ctx)
	return spans
}

func onlySpan(t *testing.T, spans *testkit.Spans) *testkit.Span {
	t.Helper()
	require.Len(t, spans.Ended(), 1)
	return spans.Ended()[0]
}
