package remote_test

import (
	"context"
	"errors"
	"fmt"

	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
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

	inbox, err := conn.SubscribeSync("cotask.peer.future")
	require.NoError(t, err)
	for _, frame := range []string{"", "{", "null", `{"v":1,"kind":"call","from":"a b"}`, `{"v":1,"kind":"call","from":"a","name":"Double it.*"}`,
		`{"v":2,"from":"future","ticket":7,"lease":"a new form"}`} {
		_, err = conn.Request(doubleSubject, []byte(frame), time.Minute)
		require.NoError(t, err)
	}
	answer, err := inbox.NextMsg(time.Minute)
	require.NoError(t, err)
	assert.Regexp(t, `^{"v":1,.*"ticket":7}`, string(answer.Data))
	mustDouble(t, c)
	assert.Len(t, logs.Entries(), 5)
}

func TestACallerNamesAWorkerOfAnotherVersion(t *testing.T) {
	conn := connect(t, startServer(t))
	c := newCluster(t, conn)
	drain := serve(t, t.Context(), c, double)
	mustDouble(t, c)
	drain()

	calls, err := conn.SubscribeSync(doubleSubject)
	require.NoError(t, err)
	call := double.Task(c, 1).Detach(t.Context())
	m, err := calls.NextMsg(time.Minute)
	require.NoError(t, err)
	var from string
	var ticket int
	_, err = fmt.Sscanf(string(m.Data), `{"v":1,"kind":"call","from":%q,"ticket":%d`, &from, &ticket)
	require.NoError(t, err)
	require.NoError(t, conn.Publish("cotask.peer."+from, fmt.Appendf(nil, `{"v":2,"ticket":%d}`, ticket)))
	err = call.AwaitTry(t.Context()).Err()
	assert.ErrorIs(t, err, remote.ErrVersion)
	assert.ErrorContains(t, err, "2, where this process has 1")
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

	pushed, err := conn.SubscribeSync(doubleSubject)
	require.NoError(t, err)
	call := double.Task(c, 2).Detach(t.Context())
	_, err = pushed.NextMsg(time.Minute)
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
	pushed, err := conn.SubscribeSync(doubleSubject)
	require.NoError(t, err)
	ended := make(chan error)
	go func() { ended <- c.Serve(t.Context(), idle) }()
	go func() { ended <- double.Task(c, 1).AwaitTry(t.Context()).Err() }()
	_, err = pushed.NextMsg(time.Minute)
	require.NoError(t, errors.Join(err, idle.Task(c, 0).AwaitTry(t.Context()).Err()))

	conn.Close()
	assert.ErrorIs(t, <-ended, nats.ErrConnectionClosed)
	assert.ErrorIs(t, <-ended, nats.ErrConnectionClosed)
	_, err = double.Task(c, 1).Await(t.Context())
	assert.ErrorIs(t, err, task.ErrNotStarted)
}

func TestAServerThatCannotServeIsNamedAtOnce(t *testing.T) {
	plain, err := server.NewServer(&server.Options{DontListen: true, NoSigs: true})
	require.NoError(t, err)
	plain.Start()
	defer plain.WaitForShutdown()
	defer plain.Shutdown()
	conn, err := nats.Connect("", nats.InProcessServer(plain))
	require.NoError(t, err)
	defer conn.Close()
	assert.ErrorIs(t, newCluster(t, conn).Serve(t.Context(), double), jetstream.ErrJetStreamNotEnabled)
	assert.ErrorIs(t, double.Task(newCluster(t, conn), 1).AwaitTry(t.Context()).Err(), jetstream.ErrJetStreamNotEnabled)

	conn = connect(t, startServer(t))
	js, _ := jetstream.New(conn)
	_, err = js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "cotask"})
	require.NoError(t, err)
	assert.ErrorContains(t, newCluster(t, conn).Serve(t.Context(), double), "not a work queue")

	deaf, err := startServer(t).Connect(nats.NoEcho())
	require.NoError(t, err)
	defer deaf.Close()
	_, err = remote.New(deaf)
	assert.ErrorContains(t, err, "NoEcho")

	_, err = remote.New(nil)
	assert.ErrorIs(t, err, nats.ErrInvalidConnection)
}

func TestABacklogOfLargeArgumentsDoesNotGetItsWorkerDropped(t *testing.T) {
	s := startServer(t, embedded.Listen(":0"))
	worker, err := nats.Connect(s.URL())
	require.NoError(t, err)
	defer worker.Close()
	raw := remote.Codec(func(v any) ([]byte, error) { return *v.(*[]byte), nil }, func([]byte, any) error { return nil })
	d := remote.Define("large", func(context.Context, []byte) ([]byte, error) { return nil, nil }, raw, remote.Limit(task.NoLimit))
	conn := connect(t, s)
	c := newCluster(t, conn)
	drain := serve(t, t.Context(), c, d)
	require.NoError(t, d.Task(c, nil).AwaitTry(t.Context()).Err())
	drain()

	pushed, err := conn.SubscribeSync("cotask.call.large")
	require.NoError(t, err)
	calls := make([]*task.Future[[]byte], 150)
	for i := range calls {
		calls[i] = d.Task(c, make([]byte, 900_000)).Detach(t.Context())
		_, err = pushed.NextMsg(time.Minute)
		require.NoError(t, err)
	}
	defer serve(t, t.Context(), newCluster(t, worker), d)()
	for _, call := range calls {
		require.NoError(t, call.AwaitTry(t.Context()).Err())
	}
	assert.Zero(t, worker.Stats().Reconnects)
}
