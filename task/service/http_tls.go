package service

import (
	"crypto/tls"
	"net"
	"net/http"
	"slices"
	"sync"

	"github.com/cotask/cotask/internal/sched"
)

const http1, http2 = "http/1.1", "h2"

// withTLS returns the listener that server should serve: one that speaks TLS if the server has a
// certificate. Server.ServeTLS would do, except that it adds TLS to connections which have it already.
func withTLS(server *http.Server, listener net.Listener) net.Listener {
	config := server.TLSConfig
	if config == nil || len(config.Certificates) == 0 && config.GetCertificate == nil && config.GetConfigForClient == nil {
		return listener
	}
	server.TLSConfig = config.Clone()
	server.TLSConfig.NextProtos = withProtocol(config.NextProtos, http2, true) // or Serve does not set HTTP/2 up
	return &tlsListener{Listener: listener, config: sync.OnceValue(func() *tls.Config { return offeredBy(server) })}
}

// offeredBy returns the server's TLS configuration, with the protocols that it can really serve.
// Those are known only once Serve has begun.
func offeredBy(server *http.Server) *tls.Config {
	config, allowed := server.TLSConfig.Clone(), server.Protocols
	config.NextProtos = withProtocol(config.NextProtos, http2, server.TLSNextProto[http2] != nil && (allowed == nil || allowed.HTTP2()))
	config.NextProtos = withProtocol(config.NextProtos, http1, allowed == nil || allowed.HTTP1())
	if choose := config.GetConfigForClient; choose != nil {
		config.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			chosen, err := choose(hello)
			if chosen != nil && len(chosen.NextProtos) == 0 {
				chosen = chosen.Clone()
				chosen.NextProtos = config.NextProtos
			}
			return chosen, err
		}
	}
	return config
}

// withProtocol returns a copy of protocols that has name only if it is wanted.
func withProtocol(protocols []string, name string, wanted bool) []string {
	protocols = slices.DeleteFunc(slices.Clone(protocols), func(p string) bool { return p == name && !wanted })
	if wanted && !slices.Contains(protocols, name) {
		protocols = append(protocols, name)
	}
	return protocols
}

type tlsListener struct {
	net.Listener
	config func() *tls.Config
}

func (l *tlsListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil || speaksTLS(conn) {
		return conn, err
	}
	return tls.Server(conn, l.config()), nil
}

// speaksTLS reports whether conn is a TLS connection, or wraps one as the connections of
// netutil.LimitListener do.
func speaksTLS(conn net.Conn) bool {
	for conn != nil {
		if _, ok := conn.(interface{ ConnectionState() tls.ConnectionState }); ok {
			return true
		}
		conn = wrappedConn(conn)
	}
	return false
}

// wrappedConn returns the connection that a wrapper shows by its method NetConn or its field Conn, or nil.
func wrappedConn(wrapper net.Conn) net.Conn {
	if w, ok := wrapper.(interface{ NetConn() net.Conn }); ok {
		return w.NetConn()
	}
	return sched.EmbeddedField[net.Conn](wrapper, "Conn")
}
