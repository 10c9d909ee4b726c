package remote

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
)

// A connection is a Cluster's own connection to NATS, a twin of the user's. It exists because the settings
// that matter here can be chosen only when connecting: nats.go by default takes minutes to leave a server
// that has gone silent, and a write to such a server blocks every method of the connection for a minute.
type connection struct {
	conn    *nats.Conn
	payload atomic.Int64 // the server's max_payload; asking conn can block

	life context.Context
	end  context.CancelCauseFunc

	mu       sync.Mutex
	refusals map[string]time.Time // when the server last reported each violation of its permissions
}

const (
	defaultMaxPayload = 1 << 20

	// The connection is replaced when this many pings in a row have had no answer, which takes a third of the lease.
	missedPings = 4

	// shortestPatience keeps a very short lease from making a busy server look dead.
	shortestPatience = 2 * time.Second
)

func (c *connection) connect(model *nats.Conn, s settings) error {
	c.life, c.end = context.WithCancelCause(context.Background())
	c.refusals = map[string]time.Time{}
	c.payload.Store(defaultMaxPayload)

	o := model.Opts
	if url := model.ConnectedUrl(); url != "" && !slices.Contains(o.Servers, url) { // the servers that it began with may be gone
		o.Servers = append(slices.Clone(o.Servers), url)
	}
	o.RetryOnFailedConnect = !model.IsConnected()
	o.AllowReconnect, o.MaxReconnect, o.ReconnectWait = true, -1, min(o.ReconnectWait, 5*retryPause)
	o.CustomReconnectDelayCB = nil
	o.ReconnectBufSize = -1 // sessions and queues send again what was lost
	o.NoEcho, o.UseOldRequestStyle, o.InboxPrefix = false, false, s.namespace+".inbox"

	patience := max(s.lease/3, shortestPatience)
	o.PingInterval, o.MaxPingsOut, o.FlusherTimeout = patience/(missedPings+1), missedPings, patience
	o.CustomDialer = closingDialer{dialerOf(&o)}

	// The user's handlers are about the user's connection.
	o.DisconnectedCB, o.DisconnectedErrCB, o.DiscoveredServersCB, o.ReconnectErrCB, o.LameDuckModeHandler = nil, nil, nil, nil, nil
	o.ConnectedCB, o.ReconnectedCB, o.AsyncErrorCB = c.noteServer, c.noteServer, c.noteError
	o.NoCallbacksAfterClientClose = true
	o.ClosedCB = func(conn *nats.Conn) { c.closed(conn.LastError()) } // as when the credentials have expired

	conn, err := o.Connect()
	if err != nil {
		return fmt.Errorf("opening a second connection to NATS: %w", err)
	}
	c.conn = conn
	c.noteServer(conn)
	return nil
}

func (c *connection) closed(why error) {
	c.end(fmt.Errorf("%w: %w", errUnusable, errors.Join(nats.ErrConnectionClosed, why)))
}

// closeWith waits until either connection is closed. It then calls hangUp, and closes c.
func (c *connection) closeWith(model *nats.Conn, hangUp func()) {
	closed := model.StatusChanged(nats.CLOSED)
	defer model.RemoveStatusListener(closed)
	if !model.IsClosed() {
		select {
		case <-closed:
		case <-c.life.Done():
		}
	}
	c.closed(nil)
	hangUp()
	c.conn.Close()
}

func (*connection) isReliable() bool            { return false }
func (c *connection) lifetime() context.Context { return c.life }
func (c *connection) maxPayload() int           { return int(c.payload.Load()) }

func (c *connection) noteServer(conn *nats.Conn) {
	if most := conn.MaxPayload(); most > 0 {
		c.payload.Store(most)
	}
}

// mostRefusals bounds the record. The subjects of acknowledgements, for one, are all different.
const mostRefusals = 1000

// noteError keeps the violations of permissions. NATS reports them only here, and not to the call that published.
func (c *connection) noteError(_ *nats.Conn, _ *nats.Subscription, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if errors.Is(err, nats.ErrPermissionViolation) && len(c.refusals) < mostRefusals {
		c.refusals[strings.TrimPrefix(err.Error(), nats.ErrPermissionViolation.Error()+": ")] = time.Now()
	}
}

// refusalTime is how long a refusal to publish counts, since the permissions may be mended in the meantime.
// A subscription that was refused stays dead.
const refusalTime = 5 * time.Second

// refusal returns an error if the server has refused a subject that contains one of the fragments.
func (c *connection) refusal(fragments []string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for text, at := range c.refusals {
		if time.Since(at) > refusalTime && strings.Contains(text, "Publish") {
			delete(c.refusals, text)
		} else if slices.ContainsFunc(fragments, func(fragment string) bool { return strings.Contains(text, fragment) }) {
			return fmt.Errorf("%w: %w: %s", errUnusable, nats.ErrPermissionViolation, text)
		}
	}
	return nil
}

func dialerOf(o *nats.Options) nats.CustomDialer {
	if o.CustomDialer != nil {
		return o.CustomDialer
	}
	return o.Dialer
}

// A closingDialer makes sockets that close when a write times out, so that nats.go reconnects at once. It would
// otherwise let each later write block for as long again.
type closingDialer struct{ nats.CustomDialer }

func (d closingDialer) Dial(network, address string) (net.Conn, error) {
	conn, err := d.CustomDialer.Dial(network, address)
	if err != nil {
		return nil, err
	}
	return closingConn{conn}, nil
}

// SkipTLSHandshake passes on the optional method of a nats.CustomDialer.
func (d closingDialer) SkipTLSHandshake() bool {
	inner, ok := d.CustomDialer.(interface{ SkipTLSHandshake() bool })
	return ok && inner.SkipTLSHandshake()
}

type closingConn struct{ net.Conn }

func (c closingConn) Write(b []byte) (int, error) {
	n, err := c.Conn.Write(b)
	if err != nil {
		_ = c.Close()
	}
	return n, err
}
