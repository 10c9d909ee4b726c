package remote_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/remote"
	"github.com/cotask/cotask/task/remote/internal/testlink"
)

// These tests need real servers, and so real time. They wait for events, and run in parallel.

const withJetStream = "jetstream { store_dir: DIR }\n"

// configure starts a server on loopback. DIR in config stands for a fresh directory.
func configure(t *testing.T, config string) *server.Server {
	dir := t.TempDir()
	file := filepath.Join(dir, "nats.conf")
	require.NoError(t, os.WriteFile(file, []byte("listen: \"127.0.0.1:-1\"\n"+strings.ReplaceAll(config, "DIR", `"`+dir+`"`)), 0o600))
	options, err := server.ProcessConfigFile(file)
	require.NoError(t, err)
	options.NoSigs, options.NoLog = true, true
	s, err := server.NewServer(options)
	require.NoError(t, err)
	s.Start()
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	require.True(t, s.ReadyForConnections(time.Minute))
	return s
}

func dial(t *testing.T, url string, opts ...nats.Option) *nats.Conn {
	conn, err := nats.Connect(url, append(opts, nats.MaxReconnects(-1), nats.Timeout(time.Minute))...)
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	return conn
}

func streamOf(t *testing.T, conn *nats.Conn) jetstream.Stream {
	js, _ := jetstream.New(conn)
	stream, err := js.Stream(t.Context(), "cotask")
	require.NoError(t, err)
	return stream
}

// untilServed calls double until a worker that is starting has declared it.
func untilServed(ctx context.Context, c *remote.Cluster) error {
	for {
		if err := double.Task(c, 21).Timeout(time.Minute).AwaitTry(ctx).Err(); !errors.Is(err, remote.ErrUnknownName) {
			return err
		}
	}
}

func permissionsInTheManual(t *testing.T) string {
	manual, err := os.ReadFile("../../docs/remote.md")
	require.NoError(t, err)
	block := regexp.MustCompile("(?s)```text\n(CALLER.*?)```").FindSubmatch(manual)
	require.NotNil(t, block)
	return string(block[1])
}

// usePermissions uses every subject that a caller and a worker need, and returns their first error.
func usePermissions(t *testing.T, permissions string) error {
	url := configure(t, withJetStream+permissions+`authorization { users: [
		{user: caller, password: p, permissions: $CALLER}, {user: worker, password: p, permissions: $WORKER}, {user: admin, password: p}]}`).ClientURL()
	join := func(user string) *remote.Cluster {
		return newCluster(t, dial(t, url, nats.UserInfo(user, "p")), remote.Lease(3*time.Second))
	}
	caller, worker := join("caller"), join("worker")

	// The body makes a nested call through the caller's connection, while its worker drains and has to invite it.
	ctx, fail := context.WithCancelCause(t.Context())
	defer fail(nil)
	serving, drain := context.WithCancel(ctx)
	defer drain()
	outer := define("outer", func(ctx context.Context) (int, error) {
		drain()
		return double.Task(caller, 1).Await(ctx)
	})
	served := make(chan struct{})
	go func() {
		defer close(served)
		if err := worker.Serve(serving, outer, double); err != nil {
			fail(err)
		}
	}()
	defer func() { drain(); <-served }()

	err := untilServed(ctx, caller)
	if err == nil { // a call that waits has its ticket checked, and asks why it is late
		idle := define("idle", func(context.Context) (int, error) { return 0, nil })
		admin := join("admin")
		stop := serve(t, ctx, admin, idle)
		_, _ = idle.Task(admin, 0).Await(ctx)
		stop()
		err = idle.Task(caller, 0).Timeout(1500 * time.Millisecond).AwaitTry(ctx).Err()
		if strings.Contains(err.Error(), "no worker serves it") {
			err = outer.Task(caller, 0).Timeout(time.Minute).AwaitTry(ctx).Err()
		}
	}
	return errors.Join(context.Cause(ctx), err)
}

func TestThePermissionsInTheManualAreEnough(t *testing.T) {
	t.Parallel()
	assert.NoError(t, usePermissions(t, permissionsInTheManual(t)))
}

func TestAMissingPermissionIsNamed(t *testing.T) {
	t.Parallel()
	all := permissionsInTheManual(t)
	workers := strings.Index(all, "WORKER")
	for _, missing := range []struct {
		from    int
		subject string
	}{
		{0, "cotask.call."}, {0, "cotask.session."}, {0, "$JS.API.STREAM.MSG.GET."}, {0, "cotask.inbox."},
		{workers, "cotask.session."}, {workers, "$JS.API.STREAM.CREATE."}, {workers, "$JS.API.CONSUMER.MSG.NEXT."}, {workers, "$JS.ACK."}, {workers, "cotask.serves."},
	} {
		t.Run(fmt.Sprint(missing), func(t *testing.T) {
			t.Parallel()
			err := usePermissions(t, all[:missing.from]+strings.Replace(all[missing.from:], `"`+missing.subject, `"other.`, 1))
			assert.ErrorIs(t, err, nats.ErrPermissionViolation)
			assert.ErrorContains(t, err, `"`+missing.subject)
		})
	}
}

func TestAWorkerKeepsWithinItsConsumersLimitsOrNamesThem(t *testing.T) {
	t.Parallel()
	conn := dial(t, configure(t, "jetstream { store_dir: DIR, limits { max_request_batch: 5 } }").ClientURL())
	c := newCluster(t, conn)
	ended := make(chan error)
	go func() { ended <- c.Serve(t.Context(), double) }()
	require.NoError(t, untilServed(t.Context(), c))

	consumer, err := streamOf(t, conn).Consumer(t.Context(), strings.TrimPrefix(doubleSubject, "cotask.call."))
	require.NoError(t, err)
	config := consumer.CachedInfo().Config
	config.MaxRequestBatch, config.MaxRequestMaxBytes = 2, 8000
	_, err = streamOf(t, conn).UpdateConsumer(t.Context(), config)
	require.NoError(t, err)
	for range 10 {
		require.NoError(t, untilServed(t.Context(), c))
	}
	_, err = conn.Request(doubleSubject, make([]byte, 10_000), time.Minute)
	require.NoError(t, err)
	assert.ErrorContains(t, <-ended, "Message Size Exceeds MaxBytes")

	config.MaxDeliver = 5
	_, err = streamOf(t, conn).UpdateConsumer(t.Context(), config)
	require.NoError(t, err)
	assert.ErrorContains(t, c.Serve(t.Context(), double), "MaxDeliver")
}

func TestTooFewSubscriptionsAreReported(t *testing.T) {
	t.Parallel()
	c := newCluster(t, dial(t, configure(t, withJetStream+"max_subscriptions: 9").ClientURL()))
	assert.ErrorIs(t, c.Serve(t.Context(), double), nats.ErrMaxSubscriptionsExceeded)
}

// hubAndLeaf joins two servers through a link.
func hubAndLeaf(t *testing.T, hubConfig, leafConfig string) (hub, leaf *server.Server, link *testlink.Link) {
	hub = configure(t, hubConfig+"\nleafnodes { listen: \"127.0.0.1:-1\", no_advertise: true }")
	state, err := hub.Varz(nil)
	require.NoError(t, err)
	link = testlink.To(t, fmt.Sprint("127.0.0.1:", state.LeafNode.Port))
	return hub, configure(t, leafConfig+fmt.Sprintf("\nleafnodes { remotes: [{url: %q}] }", link.URL)), link
}

func TestALeafUsesTheStreamOfItsHubThroughAnOutage(t *testing.T) {
	t.Parallel()
	for name, leafConfig := range map[string]string{"plain": "", "with JetStream": "server_name: edge\njetstream { store_dir: DIR, domain: edge }"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			hub, leaf, link := hubAndLeaf(t, "jetstream { store_dir: DIR, domain: hub }", leafConfig)
			onHub, onLeaf := newCluster(t, dial(t, hub.ClientURL())), dial(t, leaf.ClientURL())
			worker := newCluster(t, onLeaf, remote.Domain("hub"))
			echo := remote.Define("echo", func(_ context.Context, b []byte) ([]byte, error) { return b, nil }, remote.Raw)
			defer serve(t, t.Context(), worker, echo, double)()
			require.NoError(t, untilServed(t.Context(), onHub))

			declares := subscribe(t, onLeaf, "$JS.hub.API.STREAM.INFO.cotask")
			link.SetDown(true)
			_, err := declares.NextMsg(time.Minute) // the worker has noticed
			require.NoError(t, errors.Join(err, declares.Unsubscribe()))
			link.SetDown(false)

			largest := bytes.Repeat([]byte{7}, 1<<20)
			for _, c := range []*remote.Cluster{onHub, worker} {
				got, err := echo.Task(c, largest).Timeout(time.Minute).Await(t.Context())
				require.NoError(t, err)
				assert.True(t, bytes.Equal(largest, got))
			}
		})
	}
}

func TestAValueCrossesALeafThatTakesSmallerMessages(t *testing.T) {
	t.Parallel()
	hub, leaf, _ := hubAndLeaf(t, "jetstream { store_dir: DIR, domain: hub }", "max_payload: 16384")
	size := remote.Define("size", func(_ context.Context, s string) (int, error) { return len(s), nil })
	defer serve(t, t.Context(), newCluster(t, dial(t, leaf.ClientURL()), remote.Domain("hub")), size, double)()
	c := newCluster(t, dial(t, hub.ClientURL()))
	require.NoError(t, untilServed(t.Context(), c))
	n, err := size.Task(c, strings.Repeat("x", 900_000)).Timeout(time.Minute).Await(t.Context())
	require.NoError(t, err)
	assert.Equal(t, 900_000, n)
}

func TestALoneServerWithAClusterNameGetsOneReplica(t *testing.T) {
	t.Parallel()
	_, leaf, _ := hubAndLeaf(t, "", "server_name: edge\njetstream { store_dir: DIR, domain: edge }")
	conn := dial(t, leaf.ClientURL())
	require.NotEmpty(t, conn.ConnectedClusterName())
	c := newCluster(t, conn)
	defer serve(t, t.Context(), c, double)()
	require.NoError(t, untilServed(t.Context(), c))
	assert.Equal(t, 1, streamOf(t, conn).CachedInfo().Config.Replicas)
}

// A smallSockets dialer makes a write block soon, as one to a distant host does.
type smallSockets struct{}

func (smallSockets) Dial(network, address string) (net.Conn, error) {
	conn, err := net.Dial(network, address)
	if err != nil {
		return nil, err
	}
	return conn, conn.(*net.TCPConn).SetWriteBuffer(8 << 10)
}

func TestACallSurvivesAServerThatGoesSilent(t *testing.T) {
	t.Parallel()
	for _, side := range []string{"caller", "worker"} {
		t.Run(side, func(t *testing.T) {
			t.Parallel()
			s := configure(t, withJetStream)
			first := testlink.To(t, s.Addr().String())
			urls := map[string]string{"caller": s.ClientURL(), "worker": s.ClientURL()}
			urls[side] = first.URL + "," + s.ClientURL()
			join := func(side string) *remote.Cluster {
				return newCluster(t, dial(t, urls[side], nats.DontRandomize(), nats.SetCustomDialer(smallSockets{})))
			}
			d := remote.Define("echo", func(_ context.Context, b []byte) ([]byte, error) { first.Silence(); return b, nil }, remote.Raw)
			defer serve(t, t.Context(), join("worker"), d, double)()
			c := join("caller")
			require.NoError(t, untilServed(t.Context(), c))
			_, err := task.Map(t.Context(), "calls", 8, make([]int, 8), func(ctx context.Context, _ int) ([]byte, error) {
				return d.Task(c, make([]byte, 900_000)).Timeout(time.Minute).Await(ctx)
			})
			assert.NoError(t, err)
		})
	}
}

func TestAFullWorkerMakesItsQueueAgain(t *testing.T) {
	t.Parallel()
	conn := dial(t, configure(t, withJetStream).ClientURL())
	began, release := make(chan struct{}, 2), make(chan struct{})
	d := define("job", func(context.Context) (int, error) { began <- struct{}{}; <-release; return 0, nil }, remote.Limit(1))
	worker := newCluster(t, conn)
	defer serve(t, t.Context(), worker, d)()
	running := d.Task(worker, 0).Detach(t.Context())
	<-began
	js, _ := jetstream.New(conn)
	require.NoError(t, js.DeleteStream(t.Context(), "cotask"))

	pushed := subscribe(t, conn, "cotask.call.job")
	queued := d.Task(newCluster(t, conn), 0).Detach(t.Context())
	_, err := pushed.NextMsg(time.Minute)
	close(release)
	assert.NoError(t, errors.Join(err, queued.AwaitTry(t.Context()).Err(), running.AwaitTry(t.Context()).Err()))
}

func TestValuesAsLargeAsMaxPayloadPass(t *testing.T) {
	t.Parallel()
	for _, most := range []int{4096, 8 << 20} {
		c := newCluster(t, dial(t, configure(t, fmt.Sprintln(withJetStream+"max_payload:", most)).ClientURL(), nats.NoEcho()))
		echo := remote.Define("echo", func(_ context.Context, b []byte) ([]byte, error) { return b, nil }, remote.Raw)
		drain := serve(t, t.Context(), c, echo, double)
		require.NoError(t, untilServed(t.Context(), c))
		got, err := echo.Task(c, make([]byte, most)).Await(t.Context())
		assert.NoError(t, err)
		assert.Equal(t, most, len(got))
		assert.ErrorIs(t, echo.Task(c, make([]byte, most+1)).AwaitTry(t.Context()).Err(), remote.ErrTooLarge)
		drain()
	}
}

func TestAServerThatCannotServeIsNamed(t *testing.T) {
	t.Parallel()
	plain := newCluster(t, dial(t, configure(t, "").ClientURL()))
	assert.ErrorIs(t, double.Task(plain, 1).Timeout(time.Second).AwaitTry(t.Context()).Err(), jetstream.ErrJetStreamNotEnabled)

	conn := dial(t, configure(t, withJetStream).ClientURL())
	js, _ := jetstream.New(conn)
	_, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "cotask"})
	require.NoError(t, err)
	assert.ErrorContains(t, newCluster(t, conn).Serve(t.Context(), double), "not a work queue")

	_, err = remote.New(dial(t, configure(t, "max_connections: 1").ClientURL()))
	assert.ErrorContains(t, err, "a second connection")

	_, err = remote.New(nil)
	assert.ErrorIs(t, err, nats.ErrInvalidConnection)
	conn.Close()
	_, err = remote.New(conn)
	assert.ErrorIs(t, err, nats.ErrConnectionClosed)
}
