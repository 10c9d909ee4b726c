package clients_test

import (
	"context"
	"io"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/test/bufconn"

	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task/service"
	"github.com/cotask/cotask/task/tasktest"
)

func TestAGRPCPartGivesCallsItsGraceAndThenCancelsThem(t *testing.T) {
	for _, c := range []struct {
		takes         time.Duration
		listenerFails bool
	}{{5 * time.Second, false}, {time.Hour, false}, {time.Hour, true}} {
		takes, cutOff := c.takes, c.takes == time.Hour
		testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
			ctx, stop := context.WithCancel(ctx)
			defer stop()
			listener := bufconn.Listen(1 << 16)
			server := grpc.NewServer(grpc.UnaryInterceptor(func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
				if c.listenerFails {
					_ = listener.Close()
				} else {
					stop()
				}
				if _, err := answer(takes, nil).Await(ctx); err != nil {
					return nil, err
				}
				return next(ctx, req)
			}))
			grpc_health_v1.RegisterHealthServer(server, health.NewServer())
			conn, err := grpc.NewClient("passthrough:bufconn", grpc.WithTransportCredentials(insecure.NewCredentials()),
				grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) }))
			require.NoError(t, err)
			defer conn.Close()
			called := make(chan error)
			go func() {
				_, err := grpc_health_v1.NewHealthClient(conn).Check(t.Context(), nil)
				called <- err
			}()

			start := time.Now()
			err = service.Run(ctx, service.GRPC("api", server, listener))
			assert.Equal(t, cutOff, err != nil, err)
			assert.Equal(t, cutOff, <-called != nil)
			assert.Equal(t, min(takes, 10*time.Second), time.Since(start))
		})
	}
}

func TestAGRPCPartThatIsStoppedAtOnceHasNotFailed(t *testing.T) {
	for range 200 {
		ctx, stop := context.WithCancel(t.Context())
		last := service.Part{Name: "last", Run: func(context.Context, func()) error { stop(); return nil }}
		require.NoError(t, service.Run(ctx, service.GRPC("api", grpc.NewServer(), bufconn.Listen(1)), last))
	}
}

func TestAPeerThatHasNotFinishedItsHandshakeDoesNotDelayAGRPCStop(t *testing.T) {
	for _, greeting := range []string{"", "PRI * HTTP"} {
		testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
			listener, start := bufconn.Listen(1<<16), time.Now()
			go func() {
				conn, err := listener.Dial()
				if assert.NoError(t, err) {
					_, _ = io.WriteString(conn, greeting)
					_, _ = io.Copy(io.Discard, conn)
				}
			}()
			assert.NoError(t, service.Run(testkit.CancelledAfter(ctx, t, time.Second, nil), service.GRPC("api", grpc.NewServer(), listener)))
			assert.Equal(t, time.Second, time.Since(start))
		})
	}
}

func TestAGRPCPartStopsCleanlyAtAnyMoment(t *testing.T) {
	tasktest.CancelEverywhere(t, func(t *testing.T, ctx context.Context) {
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		last := service.Part{Name: "last", Run: func(context.Context, func()) error { stop(); return nil }}
		assert.NoError(t, service.Run(ctx, service.GRPC("api", grpc.NewServer(), bufconn.Listen(1)), last))
	}, tasktest.Runs(10))
}
