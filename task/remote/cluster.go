package remote

import (
	"fmt"
	"regexp"
	"time"

	"github.com/nats-io/nats.go"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
)

// A Cluster connects this process to the other callers and workers. Use it to make calls with
// [Definition.Task], to serve calls with [Cluster.Serve], or both.
//
// Make one Cluster for each process, with [New], and share it. A Cluster is safe for concurrent
// use. It has no Close method, and stops working when its NATS connection is closed.
type Cluster struct {
	broker  broker
	caller  *caller
	metrics *metrics
}

// A ClusterOption configures a [Cluster]. Pass it to [New] or [InMemory].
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

// Lease sets how long a caller goes without hearing from a worker before it treats the worker as
// lost. The default is 15 seconds, which is long enough to survive the loss of a NATS server. A
// longer lease survives longer outages, but callers then take longer to notice that a worker has
// died. Lease panics if d is less than 100 milliseconds.
//
// Give callers and workers the same lease. A call uses the lease of its caller. But every process
// also uses its own lease to decide when to move to another NATS server, which it does when its
// server has not answered for a third of the lease, or for 2 seconds if that is longer.
func Lease(d time.Duration) ClusterOption {
	if d < shortestLease {
		panic(fmt.Sprintf("remote: Lease of %v, which is under %v", d, shortestLease))
	}
	return func(s *settings) { s.lease = d }
}

var isToken = regexp.MustCompile(`^[A-Za-z0-9_-]+$`).MatchString

// isName reports whether name can be one token of a subject.
func isName(name string) bool { return len(name) <= longestName && isToken(name) }

// Namespace sets the name of the JetStream stream, which is also the first token of every NATS
// subject that the Cluster uses. The default is "cotask". Give each program its own namespace if
// several programs share a NATS account. A caller reaches only the workers that have the same
// namespace.
//
// Namespace panics unless name has 1 to 64 characters, each an ASCII letter, a digit, '-' or '_'.
func Namespace(name string) ClusterOption {
	if !isName(name) {
		panic(fmt.Sprintf("remote: Namespace %q is not 1 to 64 letters, digits, - and _", name))
	}
	return func(s *settings) { s.namespace = name }
}

// Domain sets the JetStream domain that holds the stream. A process needs this option if the server
// that it connects to is in another domain. For example, the process may connect to a leaf node
// while the stream is on the hub, or the other way round.
//
// Domain panics unless name has 1 to 64 characters, each an ASCII letter, a digit, '-' or '_'.
func Domain(name string) ClusterOption {
	if !isName(name) {
		panic(fmt.Sprintf("remote: Domain %q is not 1 to 64 letters, digits, - and _", name))
	}
	return func(s *settings) { s.domain = name }
}

// MeterProvider sets the OpenTelemetry provider that records the Cluster's metrics. The default is
// the global provider. MeterProvider panics if mp is nil.
//
// The metrics are listed at
// https://github.com/cotask/cotask/blob/main/docs/remote.md#metrics.
func MeterProvider(mp metric.MeterProvider) ClusterOption {
	if mp == nil {
		panic("remote: MeterProvider of nil")
	}
	return func(s *settings) { s.meterProvider = mp }
}

// New returns a Cluster that uses the NATS account of conn. The account must have JetStream
// enabled. Close conn only after [Cluster.Serve] and all calls have returned.
//
// The Cluster opens a second connection, with the same servers and credentials as conn, and closes
// that connection when conn is closed. It needs a connection of its own so that it can leave an
// unresponsive server within seconds, and find out which subjects the server refuses.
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

// InMemory returns a Cluster for tests, whose callers and workers are all in this process. Use the
// same Cluster to serve calls and to make them.
//
// The Cluster runs the same protocol and encodes values in the same way as a Cluster from [New],
// but without NATS. It therefore works under [testing/synctest] and package tasktest. Make a new
// Cluster in each synctest bubble.
//
// A worker of this Cluster is never lost, unless the test asks for that with [Losable].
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
