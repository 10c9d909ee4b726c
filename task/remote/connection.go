package remote

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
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

	refusals refusals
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
	c.payload.Store(defaultMaxPayload)

	o := model.Opts
	if url := model.ConnectedUrl(); url != "" && !slices.Contains(o.Servers, url) { // the servers that it began with may be gone
		o.Servers = append(slices.Clone(o.Servers), url)
	}
	o.RetryOnFailedConnect = !model.IsConnected()
	o.AllowReconnect, o.MaxReconnect, o.ReconnectWait = true, -1, min(o.ReconnectWait, 2*retryPause)
	o.ReconnectJitterTLS = min(o.ReconnectJitterTLS, 3*retryPause)
	o.CustomReconnectDelayCB = nil
	o.ReconnectBufSize = -1 // sessions and queues send again what was lost
	o.WriteBufferSize = 1   // what has been published must not be lost if the process exits; see endRun
	o.NoEcho, o.UseOldRequestStyle, o.InboxPrefix = false, false, s.namespace+".inbox"

	patience := max(s.lease/3, shortestPatience)
	o.PingInterval, o.MaxPingsOut, o.FlusherTimeout = patience/(missedPings+1), missedPings, patience
	o.CustomDialer = closingDialer{dialerOf(&o)}

	// The user's handlers are about the user's connection.
	o.DisconnectedCB, o.DisconnectedErrCB, o.DiscoveredServersCB, o.ReconnectErrCB, o.LameDuckModeHandler = nil, nil, nil, nil, nil
	o.ConnectedCB, o.ReconnectedCB, o.AsyncErrorCB = c.noteServer, c.noteServer, c.refusals.note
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

func dialerOf(o *nats.Options) nats.CustomDialer {
	if o.CustomDialer != nil {
		return o.CustomDialer
	}
	return o.Dialer
}

// A closingDialer makes sockets that close when a write times out, so that nats.go reconnects at once. It would
// otherwise let each later write block for as long again. Its option ReconnectOnFlusherError does not cover the writes of Publish.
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
