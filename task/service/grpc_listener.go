package service

import (
	"errors"
	"net"
	"sync/atomic"
	"syscall"
	"time"
)

// A handshakeListener knows which of its connections have yet to finish their handshakes.
//
// A gRPC server waits for those, for two minutes by default, before it even begins to stop. It has
// no way to close them, so the part has to.
type handshakeListener struct {
	net.Listener
	handshaking connSet
}

func (l *handshakeListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	l.handshaking.add(conn)
	return &handshakeConn{Conn: conn, listener: l}, nil
}

// A handshakeConn is taken to be in its handshake until its peer has sent something, and for as
// long after that as it has a deadline. gRPC sets one for the handshake, and then clears it.
type handshakeConn struct {
	net.Conn
	listener                 *handshakeListener
	hasDeadline, established atomic.Bool
}

func (c *handshakeConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 && !c.hasDeadline.Load() {
		c.endHandshake()
	}
	return n, err
}

func (c *handshakeConn) SetDeadline(t time.Time) error {
	hadDeadline := c.hasDeadline.Swap(!t.IsZero())
	if hadDeadline && t.IsZero() {
		c.endHandshake()
	}
	return c.Conn.SetDeadline(t)
}

func (c *handshakeConn) Close() error {
	c.endHandshake()
	return c.Conn.Close()
}

func (c *handshakeConn) endHandshake() {
	if !c.established.Load() {
		c.established.Store(true)
		c.listener.handshaking.remove(c.Conn)
	}
}

// NetConn returns the listener's own connection, for credentials that need its type.
func (c *handshakeConn) NetConn() net.Conn { return c.Conn }

// SyscallConn lets credentials and channelz reach the socket.
func (c *handshakeConn) SyscallConn() (syscall.RawConn, error) {
	if socket, ok := c.Conn.(syscall.Conn); ok {
		return socket.SyscallConn()
	}
	return nil, errors.ErrUnsupported
}
