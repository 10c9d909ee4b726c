package remote

import (
	"fmt"
	"regexp"
	"time"

	"github.com/nats-io/nats.go"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
)

// A Cluster is one process's way to the workers and callers. It is safe for concurrent use, and lasts
// as long as its connection. Make one, and share it.
type Cluster struct {
	broker  broker
	caller  *caller
	metrics *metrics
}

// A ClusterOption configures a Cluster.
type ClusterOption func(*settings)

type settings struct {
	namespace, domain string
	lease             time.Duration
	meterProvider     metric.MeterProvider
}

const (
	defaultLease  = 15 * time.Second
	shortestLease = 100 * time.Millisecond
)

func settingsOf(opts []ClusterOption) settings {
	s := settings{namespace: "cotask", lease: defaultLease, meterProvider: otel.GetMeterProvider()}
	for _, opt := range opts {
		opt(&s)
	}
	return s
}

// Lease sets how long a caller and a worker may be out of touch before their calls are given up. The default
// is 15 s, which outlasts the loss of a NATS server. It panics if d is under 100 ms.
//
// The caller's lease is the one that counts for a call. Give the workers the same, because a process also
// leaves a NATS server that has not answered for a third of its own lease.
func Lease(d time.Duration) ClusterOption {
	if d < shortestLease {
		panic(fmt.Sprintf("remote: Lease of %v, which is under %v", d, shortestLease))
	}
	return func(s *settings) { s.lease = d }
}

var isToken = regexp.MustCompile(`^[A-Za-z0-9_-]+$`).MatchString

// isName reports whether name can be one token of a subject.
func isName(name string) bool { return len(name) <= longestName && isToken(name) }

// Namespace names the stream, and is the first token of every subject, so that several programs can share
// an account. The default is "cotask". It panics unless name is 1 to 64 letters, digits, - and _.
func Namespace(name string) ClusterOption {
	if !isName(name) {
		panic(fmt.Sprintf("remote: Namespace %q is not 1 to 64 letters, digits, - and _", name))
	}
	return func(s *settings) { s.namespace = name }
}

// Domain names the JetStream domain that has the stream. A process needs it if it is connected to a leaf node
// and the stream is on the hub, or the other way round. It panics unless name is 1 to 64 letters, digits, - and _.
func Domain(name string) ClusterOption {
	if !isName(name) {
		panic(fmt.Sprintf("remote: Domain %q is not 1 to 64 letters, digits, - and _", name))
	}
	return func(s *settings) { s.domain = name }
}

// MeterProvider has mp record the metrics that docs/remote.md lists. The default is OpenTelemetry's
// global provider. It panics if mp is nil.
func MeterProvider(mp metric.MeterProvider) ClusterOption {
	if mp == nil {
		panic("remote: MeterProvider of nil")
	}
	return func(s *settings) { s.meterProvider = mp }
}

// New returns a Cluster for the NATS account of conn, which must have JetStream. Close conn when Serve and
// all calls have returned.
//
// The Cluster opens a second connection, with the servers and credentials of conn, and closes that when conn is closed.
// It needs its own in order to leave a server that has gone silent within seconds, and to learn what the server refuses.
func New(conn *nats.Conn, opts ...ClusterOption) (*Cluster, error) {
	s := settingsOf(opts)
	b, err := newJetStream(conn, s)
	if err != nil {
		return nil, fmt.Errorf("remote: %w", err)
	}
	c, err := newCluster(b, s)
	if err != nil {
		b.conn.Close()
		return nil, fmt.Errorf("remote: %w", err)
	}
	go b.closeWith(conn, c.caller.hangUp)
	return c, nil
}

// InMemory returns a Cluster for tests, whose callers and workers are all in this process. It runs the
// same protocol and codecs with no NATS, so it works under testing/synctest and tasktest. Make one in each bubble.
//
// No worker is ever lost there, unless the test asks for that with [Losable].
func InMemory(opts ...ClusterOption) *Cluster {
	c, err := newCluster(newMemory(), settingsOf(opts))
	if err != nil { // only a MeterProvider can fail
		panic(fmt.Errorf("remote: InMemory: %w", err))
	}
	return c
}

func newCluster(b broker, s settings) (*Cluster, error) {
	m, err := newMetrics(s.meterProvider)
	if err != nil {
		return nil, err
	}
	c, err := newCaller(b, s.lease, m)
	if err != nil {
		return nil, err
	}
	return &Cluster{b, c, m}, nil
}
