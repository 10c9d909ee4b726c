package service_test

import (
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"math/big"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task/service"
)

// An identity is a self-signed certificate for the host "pipe", which serves for both sides.
type identity struct {
	certificates []tls.Certificate
	roots        *x509.CertPool
}

func newIdentity(t *testing.T) identity {
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	template := &x509.Certificate{SerialNumber: big.NewInt(1), DNSNames: []string{"pipe"}, NotAfter: time.Now().Add(24 * time.Hour)}
	der, err := x509.CreateCertificate(nil, template, template, public, private)
	require.NoError(t, err)
	parsed, err := x509.ParseCertificate(der)
	require.NoError(t, err)
	id := identity{[]tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}}, x509.NewCertPool()}
	id.roots.AddCert(parsed)
	return id
}

// describingServer answers with the protocol and the number of client certificates, after that long.
func describingServer(takes time.Duration) *http.Server {
	return &http.Server{ReadHeaderTimeout: time.Hour, ErrorLog: log.New(io.Discard, "", 0), Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(takes)
		fmt.Fprint(w, r.ProtoMajor) //nolint:gosec // a number
		if r.TLS != nil {
			fmt.Fprint(w, " TLS ", len(r.TLS.PeerCertificates)) //nolint:gosec // a number
		}
	})}
}

// fetch returns the body of a successful response, or else "refused".
func fetch(transport *http.Transport, url string) string {
	defer transport.CloseIdleConnections()
	resp, err := (&http.Client{Transport: transport, Timeout: time.Minute}).Get(url)
	if err != nil {
		return "refused"
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode != http.StatusOK {
		return "refused"
	}
	return string(body)
}

func (id identity) transport(l *pipeListener, certificates ...tls.Certificate) *http.Transport {
	return &http.Transport{DialContext: l.dial, ForceAttemptHTTP2: true, TLSClientConfig: &tls.Config{RootCAs: id.roots, Certificates: certificates}}
}

func TestAServerWithACertificateSpeaksTLS(t *testing.T) {
	secure := func(l net.Listener, s *http.Server) net.Listener { return tls.NewListener(l, s.TLSConfig) }
	for name, c := range map[string]struct {
		configure      func(*http.Server, identity)
		wrap           func(net.Listener, *http.Server) net.Listener
		anyone, member string
	}{
		"Certificates": {func(*http.Server, identity) {}, nil, "2 TLS 0", "2 TLS 0"},
		"GetCertificate": {func(s *http.Server, id identity) {
			s.TLSConfig = &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return &id.certificates[0], nil }}
		}, nil, "2 TLS 0", "2 TLS 0"},
		"GetConfigForClient": {func(s *http.Server, _ identity) {
			chosen := s.TLSConfig
			s.TLSConfig = &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return chosen, nil }}
		}, nil, "2 TLS 0", "2 TLS 0"},
		"client certificates": {func(s *http.Server, id identity) {
			s.TLSConfig.ClientAuth, s.TLSConfig.ClientCAs = tls.RequireAndVerifyClientCert, id.roots
		}, nil, "refused", "2 TLS 1"},
		"HTTP/2 off by Protocols": {func(s *http.Server, _ identity) {
			s.Protocols = new(http.Protocols)
			s.Protocols.SetHTTP1(true)
			s.Protocols.SetUnencryptedHTTP2(true)
		}, nil, "1 TLS 0", "1 TLS 0"},
		"HTTP/2 off by TLSNextProto": {func(s *http.Server, _ identity) {
			s.TLSNextProto = map[string]func(*http.Server, *tls.Conn, http.Handler){}
		}, nil, "1 TLS 0", "1 TLS 0"},
		"a TLS listener":             {func(*http.Server, identity) {}, secure, "1 TLS 0", "1 TLS 0"},
		"a TLS listener with HTTP/2": {func(s *http.Server, _ identity) { s.TLSConfig.NextProtos = []string{"h2"} }, secure, "2 TLS 0", "2 TLS 0"},
		"a wrapped TLS listener": {func(*http.Server, identity) {}, func(l net.Listener, s *http.Server) net.Listener {
			return wrappingListener{secure(l, s)}
		}, "1", "1"},
	} {
		t.Run(name, func(t *testing.T) {
			testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
				id, server, pipes := newIdentity(t), describingServer(0), newPipeListener()
				server.TLSConfig = &tls.Config{Certificates: id.certificates}
				c.configure(server, id)
				var listener net.Listener = pipes
				if c.wrap != nil {
					listener = c.wrap(pipes, server)
				}
				stop := serving(ctx, service.HTTP("api", server, listener))
				assert.Equal(t, c.anyone, fetch(id.transport(pipes), "https://pipe/"))
				assert.Equal(t, c.member, fetch(id.transport(pipes, id.certificates...), "https://pipe/"))
				assert.Equal(t, "refused", fetch(id.transport(pipes), "http://pipe/"))
				time.Sleep(time.Minute) // a pipe has no buffer, so both sides of a close may block for a while
				assert.NoError(t, stop())
			})
		})
	}
}

func TestASilentConnectionIsClosedAtTheStopAndARequestIsNot(t *testing.T) {
	for _, protocol := range []string{"1", "2", "1 TLS 0", "2 TLS 0"} {
		t.Run(protocol, func(t *testing.T) {
			testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
				id, server, pipes, url := newIdentity(t), describingServer(time.Second), newPipeListener(), "http://pipe/"
				transport, isHTTP2 := id.transport(pipes), protocol[0] == '2'
				transport.Protocols, server.Protocols = new(http.Protocols), new(http.Protocols)
				for _, p := range []*http.Protocols{transport.Protocols, server.Protocols} {
					p.SetHTTP1(!isHTTP2)
					p.SetHTTP2(isHTTP2)
					p.SetUnencryptedHTTP2(isHTTP2)
				}
				if len(protocol) > 1 {
					server.TLSConfig, url = &tls.Config{Certificates: id.certificates}, "https://pipe/"
				}
				stop, start := serving(ctx, service.HTTP("api", server, pipes)), time.Now()
				var silent sync.WaitGroup
				defer silent.Wait()
				assertClosedAtOnce := func(conn net.Conn) {
					silent.Go(func() {
						_, _ = io.Copy(io.Discard, conn)
						assert.Zero(t, time.Since(start))
					})
				}
				plain, _ := pipes.dial(ctx, "", "")
				assertClosedAtOnce(plain)
				if server.Protocols.HTTP1() && url == "https://pipe/" { // a browser's preconnect includes the handshake
					conn, _ := pipes.dial(ctx, "", "")
					require.NoError(t, tls.Client(conn, &tls.Config{RootCAs: id.roots, ServerName: "pipe"}).Handshake())
					assertClosedAtOnce(conn)
				}
				answer := make(chan string)
				go func() { answer <- fetch(transport, url) }()
				synctest.Wait()
				assert.NoError(t, stop())
				assert.Equal(t, protocol, <-answer)
				time.Sleep(time.Minute) // for TLS's close_notify alerts, as above
			})
		})
	}
}

func TestAProtocolOfTheServersOwnHasTheGrace(t *testing.T) {
	for _, protocol := range []string{"echo", "h2"} {
		testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
			id, server, pipes := newIdentity(t), describingServer(time.Second), newPipeListener()
			server.TLSConfig = &tls.Config{Certificates: id.certificates, NextProtos: []string{protocol}}
			server.TLSNextProto = map[string]func(*http.Server, *tls.Conn, http.Handler){protocol: func(_ *http.Server, conn *tls.Conn, h http.Handler) {
				if protocol == "h2" {
					h.ServeHTTP(httptest.NewRecorder(), &http.Request{ProtoMajor: 2})
				}
				time.Sleep(time.Second)
				_, _ = io.WriteString(conn, "answer")
			}}
			stop := serving(ctx, service.HTTP("api", server, pipes))
			plain, _ := pipes.dial(ctx, "", "")
			defer plain.Close()
			answer := make(chan []byte)
			go func() {
				read, _ := io.ReadAll(tls.Client(plain, &tls.Config{RootCAs: id.roots, ServerName: "pipe", NextProtos: []string{protocol}}))
				answer <- read
			}()
			synctest.Wait()
			assert.NoError(t, stop())
			assert.Equal(t, "answer", string(<-answer), protocol)
		})
	}
}
