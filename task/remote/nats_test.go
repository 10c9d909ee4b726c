package remote_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/remote"
	"github.com/cotask/cotask/task/remote/embedded"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func startServer(t *testing.T, opts ...embedded.Option) *embedded.Server {
	s, err := embedded.Start(opts...)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, s.Close()) })
	return s
}

func connect(t *testing.T, s *embedded.Server) *nats.Conn {
	conn, err := s.Connect()
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	return conn
}

func newCluster(t *testing.T, conn *nats.Conn, opts ...remote.ClusterOption) *remote.Cluster {
	c, err := remote.New(conn, opts...)
	require.NoError(t, err)
	return c
}

// subscribe returns once the server knows of the subscription, since a Cluster publishes on another connection.
func subscribe(t *testing.T, conn *nats.Conn, subject string) *nats.Subscription {
	subscription, err := conn.SubscribeSync(subject)
	require.NoError(t, errors.Join(err, conn.Flush()))
	return subscription
}

func mustDouble(t *testing.T, c *remote.Cluster) {
	n, err := double.Task(c, 21).Timeout(time.Minute).Await(t.Context())
	require.NoError(t, err)
	require.Equal(t, 42, n)
}

const doubleSubject = "cotask.call._44ouble_20it_2e_2a"

func TestAWorkerAnswersAnotherVersionAndOutlivesRubbish(t *testing.T) {
	logs, conn := testkit.Logs(t), connect(t, startServer(t))
	c := newCluster(t, conn)
	defer serve(t, t.Context(), c, double)()
	mustDouble(t, c)

	inbox := subscribe(t, conn, "cotask.peer.future")
	for _, frame := range []string{"", "{", "null", `{"v":2,"from":"a b"}`, `{"v":2,"from":"a"}`,
		`{"v":3,"from":"future","ticket":7,"lease":"a new form"}`} {
		_, err := conn.Request(doubleSubject, []byte(frame), time.Minute)
		require.NoError(t, err)
	}
	answer, err := inbox.NextMsg(time.Minute)
	require.NoError(t, err)
	assert.Regexp(t, `^{"v":2,.*"ticket":7}`, string(answer.Data))
	mustDouble(t, c)
	assert.Len(t, logs.Entries(), 5)
}

func TestNamespacesAreApart(t *testing.T) {
	conn := connect(t, startServer(t))
	for _, name := range []string{"one", "two"} {
		defer serve(t, t.Context(), newCluster(t, conn, remote.Namespace(name)), define("which", func(context.Context) (string, error) { return name, nil }))()
	}
	for _, name := range []string{"one", "two", "one"} {
		got, err := define("which", func(context.Context) (string, error) { return "", nil }).Task(newCluster(t, conn, remote.Namespace(name)), 0).Await(t.Context())
		require.NoError(t, err)
		assert.Equal(t, name, got)
	}
}

func TestQueuedCallsOutliveTheLossOfTheStream(t *testing.T) {
	conn := connect(t, startServer(t))
	c := newCluster(t, conn, remote.Lease(600*time.Millisecond))
	drain := serve(t, t.Context(), c, double)
	mustDouble(t, c)
	drain()

	pushed := subscribe(t, conn, doubleSubject)
	call := double.Task(c, 2).Detach(t.Context())
	_, err := pushed.NextMsg(time.Minute)
	require.NoError(t, err)
	js, _ := jetstream.New(conn)
	require.NoError(t, js.DeleteStream(t.Context(), "cotask"))

	defer serve(t, t.Context(), c, double)()
	n, err := call.Await(t.Context())
	require.NoError(t, err)
	assert.Equal(t, 4, n)
}

func TestAClosedConnectionEndsServeAndQueuedCalls(t *testing.T) {
	conn := connect(t, startServer(t))
	c, idle := newCluster(t, conn, remote.Lease(600*time.Millisecond)), define("idle", func(context.Context) (int, error) { return 0, nil })
	drain := serve(t, t.Context(), c, double)
	mustDouble(t, c)
	drain()
	pushed := subscribe(t, conn, doubleSubject)
	ended := make(chan error)
	go func() { ended <- c.Serve(t.Context(), idle) }()
	go func() { ended <- double.Task(c, 1).AwaitTry(t.Context()).Err() }()
	_, err := pushed.NextMsg(time.Minute)
	require.NoError(t, errors.Join(err, idle.Task(c, 0).AwaitTry(t.Context()).Err()))

	conn.Close()
	assert.ErrorIs(t, <-ended, nats.ErrConnectionClosed)
	assert.ErrorIs(t, <-ended, nats.ErrConnectionClosed)
	_, err = double.Task(c, 1).Await(t.Context())
	assert.ErrorIs(t, err, task.ErrNotStarted)
}

func TestServeReportsAConnectionThatIsClosedWhileItDrains(t *testing.T) {
	conn := connect(t, startServer(t))
	c := newCluster(t, conn, remote.Lease(600*time.Millisecond))
	serving, stop := context.WithCancel(t.Context())
	d := define("close", func(ctx context.Context) (int, error) { stop(); conn.Close(); <-ctx.Done(); return 0, ctx.Err() })
	call := d.Task(c, 0).Detach(t.Context())
	assert.ErrorIs(t, c.Serve(serving, d), nats.ErrConnectionClosed)
	assert.ErrorIs(t, call.AwaitTry(t.Context()).Err(), remote.ErrWorkerLost)
}
