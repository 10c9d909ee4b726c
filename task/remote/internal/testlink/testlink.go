// Package testlink is a TCP proxy on loopback, for tests that need a link which is slow, down or silent.
package testlink

import (
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// A Link passes connections on to one address.
type Link struct {
	URL  string       // for a NATS client
	Rate atomic.Int64 // bytes a second in each direction, or zero for no limit

	isSilent atomic.Bool
	ended    chan struct{}

	mu     sync.Mutex
	isDown bool
	conns  []net.Conn
}

// To returns a Link to the address, which lasts until the test ends.
func To(t *testing.T, address string) *Link {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	l := &Link{URL: "nats://" + listener.Addr().String(), ended: make(chan struct{})}
	t.Cleanup(func() { _ = listener.Close(); l.SetDown(true); close(l.ended) })
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			l.join(near, address)
		}
	}()
	return l
}

func (l *Link) join(near net.Conn, address string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	far, err := net.Dial("tcp", address)
	if err != nil {
		_ = near.Close()
		return
	}
	l.conns = append(l.conns, near, far)
	go l.copy(far, near)
	go l.copy(near, far)
	if l.isDown {
		l.closeAll()
	}
}

func (l *Link) copy(to, from net.Conn) {
	defer to.Close()
	buffer := make([]byte, 32<<10)
	var due time.Time
	for {
		n, err := from.Read(buffer)
		if l.isSilent.Load() {
			<-l.ended
			return
		}
		if rate := l.Rate.Load(); rate > 0 {
			if earliest := time.Now().Add(-100 * time.Millisecond); due.Before(earliest) { // it catches up after a short delay
				due = earliest
			}
			due = due.Add(time.Duration(int64(n) * int64(time.Second) / rate))
			time.Sleep(time.Until(due))
		}
		if _, writeErr := to.Write(buffer[:n]); err != nil || writeErr != nil {
			return
		}
	}
}

// Silence makes the link behave for good like a host that has lost power: nothing passes, and nothing is closed.
func (l *Link) Silence() { l.isSilent.Store(true) }

// SetDown closes the connections and refuses new ones, or ends that.
func (l *Link) SetDown(isDown bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.isDown = isDown
	if isDown {
		l.closeAll()
	}
}

func (l *Link) closeAll() {
	for _, conn := range l.conns {
		_ = conn.Close()
	}
	l.conns = nil
}
