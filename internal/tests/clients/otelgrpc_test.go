package clients_test

import (
	"context"
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc"
	"go.opentelemetry.io/otel/propagation"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"

	"github.com/cotask/cotask/task/taskgrpc"
	"github.com/cotask/cotask/task/tracing"
)

func TestACallHasOneServerSpanWithOtelGRPC(t *testing.T) {
	provider, spans := recordingProvider()
	server := taskgrpc.NewServer(grpc.StatsHandler(
		otelgrpc.NewServerHandler(otelgrpc.WithTracerProvider(provider), otelgrpc.WithPropagators(propagation.TraceContext{}))))
	server.SetBaseContext(tracing.WithProvider(context.Background(), provider))
	health.RegisterHealthServer(server, healthService{handle: loadUser})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	go server.Serve(listener) //nolint:errcheck // the call would fail
	defer server.Stop()
	conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	defer conn.Close()

	_, err = health.NewHealthClient(conn).Check(metadata.AppendToOutgoingContext(t.Context(), "traceparent", traceparent), new(health.HealthCheckRequest))
	require.NoError(t, err)
	const method = "grpc.health.v1.Health/Check"
	assert.Equal(t, []string{"server " + method, "internal " + method, "internal load user"}, chainOf(t, spans))
}
