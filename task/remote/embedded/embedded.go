// Package embedded runs a NATS server with JetStream in this process, for package remote.
//
// With no options it opens no socket. It keeps its queues in a temporary directory, since callers send again
// whatever a restart has lost.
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

// A Server is one that is running.
type Server struct {
	server   *server.Server
	settings settings
	dir      string
}

// An Option configures a Server.
type Option func(*settings)

type settings struct {
	listens                 bool
	address, user, password string
}

// Listen accepts connections at a host and port. With no host, as in ":4222", that is loopback, and port 0
// is any that is free. Any other host needs Credentials.
func Listen(address string) Option {
	return func(s *settings) { s.listens, s.address = true, address }
}

// Credentials makes every connection give this user and password, neither of which may be empty. The
// server has no TLS, so they cross the network in the clear.
func Credentials(user, password string) Option {
	if user == "" || password == "" {
		panic("embedded: Credentials with an empty user or password")
	}
	return func(s *settings) { s.user, s.password = user, password }
}

// Start returns a server that is ready, and that the caller must close.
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

// Connect returns a connection that needs no socket. The caller must close it.
func (s *Server) Connect(opts ...nats.Option) (*nats.Conn, error) {
	return nats.Connect("", append([]nats.Option{nats.InProcessServer(s.server), nats.UserInfo(s.settings.user, s.settings.password)}, opts...)...)
}

// URL returns where other processes connect, without the credentials. It is empty unless s listens.
func (s *Server) URL() string {
	if !s.settings.listens {
		return ""
	}
	return s.server.ClientURL()
}

// Close stops the server, waits for it, and removes its files.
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
