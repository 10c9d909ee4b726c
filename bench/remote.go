package main

import (
	"context"
	"encoding/json"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	jsonv1 "github.com/go-json-experiment/json/v1"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/remote"
	"github.com/cotask/cotask/task/remote/embedded"
)

// A parcel is both the argument and the result of a remote call.
type parcel struct {
	Number int
	Text   string
}

type remoteCall func(context.Context, parcel) (parcel, error)

func increment(_ context.Context, p parcel) (parcel, error) { return parcel{p.Number + 1, p.Text}, nil }

const workerLimit = 16

// A natsLab is one NATS server on loopback. Each caller and worker has a connection of its own.
type natsLab struct {
	server  *embedded.Server
	ctx     context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup
	conns   []*nats.Conn
}

// lab is started by the first workload that needs it.
var lab natsLab

func (l *natsLab) connect() *nats.Conn {
	var err error
	if l.server == nil {
		l.server, err = embedded.Start(embedded.Listen(":0"))
		must(err)
		l.ctx, l.stop = context.WithCancel(context.Background())
	}
	conn, err := nats.Connect(l.server.URL())
	must(err)
	l.conns = append(l.conns, conn)
	return conn
}

func (l *natsLab) close() {
	if l.server != nil {
		l.stop()
		l.workers.Wait()
		for _, conn := range l.conns {
			conn.Close()
		}
		must(l.server.Close())
	}
}

func (l *natsLab) cluster() *remote.Cluster {
	c, err := remote.New(l.connect())
	must(err)
	return c
}

func (l *natsLab) withCotask(name string, workers int, body remoteCall) remoteCall {
	d, caller := remote.Define(name, body, remote.Limit(workerLimit)), l.cluster()
	for range workers {
		worker := l.cluster()
		l.workers.Go(func() { must(worker.Serve(l.ctx, d)) })
	}
	return func(ctx context.Context, p parcel) (parcel, error) { return d.Task(caller, p).Await(ctx) }
}

// A codec is the JSON of a bare queue.
type codec struct {
	marshal   func(any) ([]byte, error)
	unmarshal func([]byte, any) error
}

var (
	standardJSON = codec{json.Marshal, json.Unmarshal}

	// fasterJSON is the implementation that cotask uses. From Go 1.27 on, encoding/json uses it too.
	fasterJSON = codec{jsonv1.Marshal, jsonv1.Unmarshal}
)

// withBareQueue is a work queue with replies, on the same storage. It prefetches, and has no cancellation or liveness.
func (l *natsLab) withBareQueue(name string, c codec, body remoteCall) remoteCall {
	caller, worker := l.connect(), l.connect()
	js, err := jetstream.New(worker)
	must(err)
	stream, err := js.CreateStream(l.ctx, jetstream.StreamConfig{Name: name, Retention: jetstream.WorkQueuePolicy})
	must(err)
	consumer, err := stream.CreateConsumer(l.ctx, jetstream.ConsumerConfig{Durable: name})
	must(err)
	places := make(chan struct{}, workerLimit)
	consuming, err := consumer.Consume(func(m jetstream.Msg) {
		places <- struct{}{}
		go func() {
			var p parcel
			must(c.unmarshal(m.Data(), &p))
			p, err := body(l.ctx, p)
			must(err)
			reply, _ := c.marshal(p)
			must(worker.Publish(m.Headers().Get("Reply-To"), reply))
			must(m.Ack())
			<-places
		}()
	})
	must(err)
	l.workers.Go(func() { <-l.ctx.Done(); consuming.Stop() })

	var replies sync.Map
	var sent atomic.Int64
	inbox := caller.NewInbox() + "."
	_, err = caller.Subscribe(inbox+"*", func(m *nats.Msg) {
		if reply, ok := replies.LoadAndDelete(m.Subject); ok {
			reply.(chan []byte) <- m.Data
		}
	})
	must(err)
	publisher, err := jetstream.New(caller)
	must(err)
	return func(ctx context.Context, p parcel) (result parcel, err error) {
		address, reply := inbox+strconv.FormatInt(sent.Add(1), 36), make(chan []byte, 1)
		replies.Store(address, reply)
		data, _ := c.marshal(p)
		if _, err := publisher.PublishMsg(ctx, &nats.Msg{Subject: name, Header: nats.Header{"Reply-To": {address}}, Data: data}); err != nil {
			return result, err
		}
		return result, c.unmarshal(<-reply, &result)
	}
}

// calling keeps inFlight calls going. Each of the times is batch calls, so that a sample is more than its ramp.
func calling(side func() remoteCall, inFlight, batch, size int) workload {
	text := strings.Repeat("x", size)
	return func(ctx context.Context, times int) {
		call := side()
		var next atomic.Int64
		var callers sync.WaitGroup
		for range inFlight {
			callers.Go(func() {
				for n := int(next.Add(1)); n <= times*batch; n = int(next.Add(1)) {
					p, err := call(ctx, parcel{n, text})
					check(p.Number+len(p.Text), n+1+size, err)
				}
			})
		}
		callers.Wait()
	}
}

func remoteRows() []row {
	ours := sync.OnceValue(func() remoteCall { return lab.withCotask("increment", 1, increment) })
	bare := sync.OnceValue(func() remoteCall { return lab.withBareQueue("bare", standardJSON, increment) })
	tuned := sync.OnceValue(func() remoteCall { return lab.withBareQueue("tuned", fasterJSON, increment) })
	against := func(name string, inFlight, batch, size int, floor float64) row {
		return row{name, calling(ours, inFlight, batch, size), []peer{
			{"a bare JetStream queue", calling(bare, inFlight, batch, size), floor},
			{"the same, with cotask's JSON", calling(tuned, inFlight, batch, size), 0},
		}}
	}
	waiting := func(name string, workers int) workload {
		return calling(sync.OnceValue(func() remoteCall {
			return lab.withCotask(name, workers, func(ctx context.Context, p parcel) (parcel, error) {
				must(task.Sleep(ctx, 50*time.Millisecond))
				return increment(ctx, p)
			})
		}), 128, 256, 100)
	}
	return []row{
		against("100 calls, one at a time", 1, 100, 100, 0.55),
		against("1,000 calls, 64 at a time", 64, 1000, 100, 0.7),
		against("1,000 calls, 16 at a time", 16, 1000, 100, 0),
		against("400 calls of 10 kB each way, 64 at a time", 64, 400, 10_000, 0),
		against("100 calls of 100 kB each way, 16 at a time", 16, 100, 100_000, 1.2),
		against("20 calls of 900 kB each way, 4 at a time", 4, 20, 900_000, 0),
		{"256 calls that wait 50 ms, on four workers", waiting("four", 4), []peer{{"on one", waiting("one", 1), 3.5}}},
	}
}
