package remote_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/remote"
)

// releasedQueue makes the stream and the consumer of double as version 1 of the protocol did.
func releasedQueue(t *testing.T, conn *nats.Conn) jetstream.Consumer {
	js, _ := jetstream.New(conn)
	stream, err := js.CreateStream(t.Context(), jetstream.StreamConfig{
		Name: "cotask", Subjects: []string{"cotask.call.*"}, Retention: jetstream.WorkQueuePolicy, MaxAge: 24 * time.Hour,
	})
	require.NoError(t, err)
	consumer, err := stream.CreateConsumer(t.Context(), jetstream.ConsumerConfig{
		Durable: "_44ouble_20it_2e_2a", FilterSubject: doubleSubject, AckWait: 2 * time.Second, MaxAckPending: -1, MaxWaiting: 100_000, InactiveThreshold: 24 * time.Hour,
	})
	require.NoError(t, err)
	return consumer
}

func TestTheReleasedStreamWorksAndItsCallsAreAnswered(t *testing.T) {
	t.Parallel()
	conn := connect(t, startServer(t))
	before := releasedQueue(t, conn).CachedInfo()
	oldCaller := subscribe(t, conn, "cotask.peer.OLD")
	const calls = 20
	for ticket := 1; ticket <= calls; ticket++ {
		head := fmt.Sprintf(`{"v":1,"kind":"call","from":"OLD","ticket":%d,"name":"Double it.*","lease":15000000000}`+"\n", ticket)
		_, err := conn.Request(doubleSubject, []byte(head+strings.Repeat("1", 1<<20-len(head))), time.Minute)
		require.NoError(t, err)
	}

	c := newCluster(t, conn)
	defer serve(t, t.Context(), c, double)()
	mustDouble(t, c)
	for ticket := 1; ticket <= calls; ticket++ { // version 1 fails the call with ErrVersion when it reads this
		answer, err := oldCaller.NextMsg(time.Minute)
		require.NoError(t, err)
		assert.Regexp(t, fmt.Sprintf(`^{"v":2,"from":"\w+","ticket":%d}$`, ticket), string(answer.Data))
	}
	after, err := streamOf(t, conn).Consumer(t.Context(), before.Name)
	require.NoError(t, err)
	assert.Equal(t, before.Config, after.CachedInfo().Config)
	assert.Equal(t, before.Created, after.CachedInfo().Created)
}

func TestACallThatAReleasedWorkerTakesFailsWithErrVersion(t *testing.T) {
	t.Parallel()
	conn := connect(t, startServer(t))
	consumer := releasedQueue(t, conn)
	call := double.Task(newCluster(t, conn), 1).Detach(t.Context())

	m, err := consumer.Next(jetstream.FetchMaxWait(time.Minute))
	require.NoError(t, err)
	var head struct {
		V, Ticket int
		From      string
	}
	require.NoError(t, json.Unmarshal(m.Data(), &head))
	require.Equal(t, 2, head.V)
	require.NoError(t, conn.Publish("cotask.peer."+head.From, fmt.Appendf(nil, `{"v":1,"kind":"result","from":"OLD","ticket":%d}`+"\n", head.Ticket)))

	err = call.AwaitTry(t.Context()).Err()
	assert.ErrorIs(t, err, remote.ErrVersion)
	assert.ErrorIs(t, err, task.ErrNotStarted)
	assert.ErrorContains(t, err, "1, where this process has 2")
}

// A process recognises these errors by their messages, so a change to one breaks a rolling deploy.
func TestTheMessagesOfTheBuiltInErrorsArePartOfTheProtocol(t *testing.T) {
	for err, message := range map[error]string{
		remote.ErrWorkerLost:  "the worker was lost",
		remote.ErrUnknownName: "no worker has ever served this name",
		remote.ErrTooLarge:    "too large",
		remote.ErrEncoding:    "bad encoding",
		remote.ErrVersion:     "another version of the protocol",
	} {
		assert.EqualError(t, err, message)
	}
}
