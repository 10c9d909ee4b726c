package remote

import (
	"fmt"
	"regexp"
	"time"

	"github.com/nats-io/nats.go"
)

// A Cluster is one process's way to the workers and callers. It is safe for concurrent use, and lasts
// as long as its connection.
type Cluster struct {
	broker broker
	caller *caller
}

// A ClusterOption configures a Cluster.
type ClusterOption func(*settings)

type settings struct {
	namespace string
	lease     time.Duration
}

const (
	defaultLease  = 15 * time.Second
	shortestLease = 100 * time.Millisecond
)

// Lease sets how long this process, as a caller, and a worker may be out of touch before a call is given up.
// The default is 15 s, which outlasts the loss of a NATS server. It panics if d is under 100 ms.
func Lease(d time.Duration) ClusterOption {
	if d < shortestLease {
		panic(fmt.Sprintf("remote: Lease of %v, which is under %v", d, shortestLease))
	}
	return func(s *settings) { s.lease = d }
}

var isToken = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`).MatchString

// Namespace names the stream, and is the first token of every subject, so that several programs can share
// an account. The default is "cotask". It panics unless name is 1 to 64 letters, digits, - and _.
func Namespace(name string) ClusterOption {
	if !isToken(name) {
		panic(fmt.Sprintf("remote: Namespace %q is not 1 to 64 letters, digits, - and _", name))
	}
	return func(s *settings) { s.namespace = name }
}

// New returns a Cluster on conn, whose account must have JetStream. Close conn when Serve and all calls
// have returned.
func New(conn *nats.Conn, opts ...ClusterOption) (*Cluster, error) {
	s := settings{namespace: "cotask", lease: defaultLease}
	for _, opt := range opts {
		opt(&s)
	}
	b, err := newJetStream(conn, s.namespace)
	if err != nil {
		return nil, fmt.Errorf("remote: %w", err)
	}
	return newCluster(b, s.lease)
}

// InMemory returns a Cluster for tests, whose callers and workers are all in this process. It runs the
// same protocol and codecs with no NATS, so it works under testing/synctest and tasktest. Make one in each bubble.
func InMemory() *Cluster {
	c, _ := newCluster(newMemory(), endless) // which cannot fail
	return c
}

func newCluster(b broker, lease time.Duration) (*Cluster, error) {
	c, err := newCaller(b, lease)
	if err != nil {
		return nil, fmt.Errorf("remote: %w", err)
	}
	return &Cluster{b, c}, nil
}
