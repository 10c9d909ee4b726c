package service

import (
	"crypto/tls"
	"net"
	"sync"
	"sync/atomic"

	"github.com/cotask/cotask/internal/failure/errtree"
)

// A connSet is connections that a stop will close. The zero value is empty.
type connSet struct {
	conns  sync.Map // by errtree.Identity, since the type of a net.Conn need not be hashable
	closed atomic.Bool
}

// add puts conn in the set. If the set has been closed, it closes conn at once.
func (s *connSet) add(conn net.Conn) {
	s.conns.Store(errtree.Identity(conn), conn)
	if s.closed.Load() {
		s.close()
	}
}

// remove takes conn out of the set, if it is there, so that a later close leaves it open.
func (s *connSet) remove(conn net.Conn) { s.conns.Delete(errtree.Identity(conn)) }

func (s *connSet) clear() { s.conns.Clear() }

// close closes the connections in the set, and any that are added later.
func (s *connSet) close() {
	s.closed.Store(true)
	for key, conn := range s.conns.Range {
		if _, present := s.conns.LoadAndDelete(key); present {
			abort(conn.(net.Conn))
		}
	}
}

// abort closes conn without sending TLS's close_notify alert, which blocks if the peer does not read.
func abort(conn net.Conn) {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	_ = conn.Close()
}
