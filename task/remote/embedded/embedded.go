// Package embedded runs a NATS server with JetStream inside your process, so that you can use
// package [github.com/cotask/cotask/task/remote] without installing NATS.
//
//	server, err := embedded.Start()
//	...
//	defer server.Close()
//
//	conn, err := server.Connect()
//	...
//	defer conn.Close()
//
//	cluster, err := remote.New(conn)
//
// # Connecting other processes
//
// By default the server opens no socket, and only this process can connect to it. Pass [Listen] to
// let other processes on the same machine connect, at [Server.URL]. To accept connections from
// other machines you must also pass [Credentials].
//
// The server has no TLS, and is a single server. For a deployment on several machines, run a NATS
// cluster instead. See
// https://github.com/cotask/cotask/blob/main/docs/remote.md#setting-up-nats.
//
// # Storage
//
// The server keeps its queues in a temporary directory, which [Server.Close] removes. The queues do
// not need to survive a restart, because callers send again whatever the server has lost.
package embedded

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// A Server is a NATS server that is running in this process. Make one with [Start].
type Server struct {
	server   *server.Server
	settings settings
	dir      string
}

// An Option configures a [Server]. Pass it to [Start].
type Option func(*settings)

type settings struct {
	listens                 bool
	address, user, password string
}

// Listen makes the server accept TCP connections at address, which has the form "host:port".
//
// An address with no host, such as ":4222", listens on loopback only. This differs from
// [net.Listen], which would listen on every interface. Port 0 chooses a free port, which
// [Server.URL] reports.
//
// [Start] returns an error if the host is not a loopback address, unless you also pass
// [Credentials].
func Listen(address string) Option {
	return func(s *settings) { s.listens, s.address = true, address }
}

// Credentials makes the server require this user name and password from every connection. The
// server has no TLS, so the password crosses the network unencrypted. Credentials panics if user or
// password is empty.
func Credentials(user, password string) Option {
	if user == "" || password == "" {
		panic("embedded: Credentials with an empty user or password")
	}
	return func(s *settings) { s.user, s.password = user, password }
}

// Start starts a server, and returns once the server is ready for connections. Call [Server.Close]
// when you have finished with it.
func Start(opts ...Option) (*Server, error) {
	s := new(Server)
	for _, opt := range opts {
		opt(&s.settings)
	}
	if err := s.start(); err != nil {
		return nil, errors.Join(fmt.Errorf("embedded: %w", err), s.Close())
	}
	return s, nil
}

func (s *Server) start() error {
	options, err := s.settings.options()
	if err != nil {
		return err
	}
	s.dir, err = os.MkdirTemp("", "cotask-nats-")
	if err != nil {
		return err
	}
	options.StoreDir = s.dir
	s.server, err = server.NewServer(options)
	if err != nil {
		return err
	}
	log := new(fatalLog)
	s.server.SetLogger(log, false, false)
	s.server.Start()
	if log.err() != nil {
		return log.err()
	}
	if !s.server.ReadyForConnections(30 * time.Second) {
		return cmp.Or(log.err(), errors.New("the server did not start"))
	}
	return nil
}

func (s settings) options() (*server.Options, error) {
	// Without NoSigs the server would end the process on SIGINT.
	options := &server.Options{JetStream: true, NoSigs: true, DontListen: !s.listens, Username: s.user, Password: s.password}
	if !s.listens {
		return options, nil
	}
	host, service, err := net.SplitHostPort(s.address)
	if err != nil {
		return nil, err
	}
	port, err := strconv.ParseUint(service, 10, 16)
	if err != nil {
		return nil, fmt.Errorf("the port of %q is not a number up to 65535", s.address)
	}
	if host == "" || host == "localhost" {
		host = "127.0.0.1"
	}
	if ip, _ := netip.ParseAddr(host); !ip.IsLoopback() && s.user == "" {
		return nil, fmt.Errorf("%q is not a loopback address, so it needs embedded.Credentials", s.address)
	}
	options.Host, options.Port = host, cmp.Or(int(port), server.RANDOM_PORT)
	return options, nil
}

// Connect returns a new connection to s, which stays inside the process and uses no socket. Connect
// supplies the server's [Credentials], if it has any, and passes opts on to [nats.Connect]. Close
// the connection when you have finished with it.
func (s *Server) Connect(opts ...nats.Option) (*nats.Conn, error) {
	return nats.Connect("", append([]nats.Option{nats.InProcessServer(s.server), nats.UserInfo(s.settings.user, s.settings.password)}, opts...)...)
}

// URL returns the address that other processes pass to [nats.Connect], such as
// "nats://127.0.0.1:4222". The URL does not include the credentials. It is empty unless s was
// started with [Listen].
func (s *Server) URL() string {
	if !s.settings.listens {
		return ""
	}
	return s.server.ClientURL()
}

// Close stops the server, waits until it has stopped, and removes its temporary directory.
func (s *Server) Close() error {
	if s.server != nil {
		s.server.Shutdown()
		s.server.WaitForShutdown()
	}
	return os.RemoveAll(s.dir)
}

// A fatalLog keeps what the server would end the process for, which is its only way to say that it cannot start.
type fatalLog struct {
	mu    sync.Mutex
	fatal error
}

func (l *fatalLog) err() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.fatal
}

func (l *fatalLog) Fatalf(format string, args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.fatal = errors.Join(l.fatal, fmt.Errorf(format, args...))
}

func (*fatalLog) Errorf(format string, args ...any) {
	slog.Error("embedded: the NATS server has an error", "error", fmt.Sprintf(format, args...))
}

func (*fatalLog) Warnf(string, ...any)   {}
func (*fatalLog) Noticef(string, ...any) {}
func (*fatalLog) Debugf(string, ...any)  {}
func (*fatalLog) Tracef(string, ...any)  {}
