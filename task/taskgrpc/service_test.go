package taskgrpc_test

import (
	"context"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	health "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/service"
)

func TestAStreamingHandlerEndsByItselfWhenItsServiceStops(t *testing.T) {
	server := newServer(func(ctx context.Context) error {
		assert.Len(t, task.Stack(ctx), 1)
		select {
		case <-service.Stopping(ctx).Done():
			return nil
		case <-ctx.Done(): // the grace has run out
			return ctx.Err()
		}
	})
	ctx, spans := testkit.RecordSpans(t.Context())
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	listener, stopped := listen(t), make(chan error, 1)
	setUp := service.Part{Name: "set-up", Run: func(ctx context.Context, _ func()) error {
		server.SetBaseContext(ctx) // the calls must not get this part's token, which fires later
		return nil
	}}
	go func() { stopped <- service.Run(ctx, setUp, service.GRPC("api", server, listener)) }()

	stream, err := health.NewHealthClient(dial(t, listener.Addr().String())).Watch(t.Context(), new(health.HealthCheckRequest))
	require.NoError(t, err)
	_, err = stream.Recv()
	require.NoError(t, err)
	stop()
	_, err = stream.Recv()
	assert.Equal(t, io.EOF, err)
	require.NoError(t, <-stopped)

	outcomes := map[string]any{}
	for _, span := range spans.Ended() {
		outcomes[span.Name] = span.Attribute("task.outcome")
	}
	assert.Equal(t, "ok", outcomes[watchName])
}
