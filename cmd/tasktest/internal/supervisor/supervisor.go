// Package supervisor explores the tests of each binary that go test builds.
//
// go test is told to run every binary through Exec, which is the tasktest command again. Exec sends the
// binary's command line to the one Supervisor, waits while that explores the tests with a worker process
// on each core, and then runs the binary with the verdicts.
package supervisor

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/cotask/cotask/internal/explore"
	"github.com/cotask/cotask/internal/explore/worker"
)

// Settings say how tests are explored.
type Settings struct {
	Orders        worker.Orders
	Seed          uint64
	Budget        time.Duration
	Timeout       string // go test's, for the plain run
	ReplayCommand func(importPath, test string, token explore.Token) string
}

// A Supervisor explores one package at a time.
type Supervisor struct {
	Settings
	scratch  string // a directory for it and its workers
	self     string // this command's executable
	listener net.Listener
	serving  sync.WaitGroup
	cancel   context.CancelFunc
	console  *console
	summary  summary
}

// A binary is one that go test wants to have run.
type binary struct {
	Path, Dir string
	Args, Env []string
}

// Start starts a supervisor, which keeps its files in scratch.
func Start(ctx context.Context, scratch string, settings Settings) (*Supervisor, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", filepath.Join(scratch, "socket"))
	if err != nil {
		return nil, err
	}
	s := &Supervisor{Settings: settings, scratch: scratch, self: self, listener: listener, console: newConsole(os.Stderr)}
	ctx, s.cancel = context.WithCancel(ctx)
	s.serving.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			s.serve(ctx, conn)
		}
	})
	return s, nil
}

// Attach has a go test command, which has no arguments of the user's yet, send its binaries to s.
func (s *Supervisor) Attach(test *exec.Cmd) {
	// go test must not count the time in which a binary is explored, or waits for its turn.
	test.Args = append(test.Args, "-timeout=0", fmt.Sprintf(`-exec="%s" %s "%s" %s`, s.self, ExecFlag, s.listener.Addr(), s.Timeout))
	test.Stdout, test.Stderr = s.console.beside(os.Stdout), s.console.beside(os.Stderr)
}

// Stop prints the summary, once no worker is left.
func (s *Supervisor) Stop() {
	s.cancel()
	_ = s.listener.Close()
	s.serving.Wait()
	fmt.Fprint(s.console.beside(os.Stderr), s.summary)
}

// serve answers with the name of a file of verdicts, or hangs up if exploring has been cut short.
func (s *Supervisor) serve(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	var b binary
	if json.NewDecoder(conn).Decode(&b) != nil {
		return
	}
	text, _ := json.Marshal(s.explorePackage(ctx, b))
	name := filepath.Join(s.scratch, fmt.Sprint("verdicts", s.summary.packages))
	if ctx.Err() == nil && os.WriteFile(name, text, 0o600) == nil {
		_ = json.NewEncoder(conn).Encode(name) // if go test has gone, it has said why
	}
}

// ExecFlag begins the arguments with which go test has the tasktest command call Exec.
const ExecFlag = "-tasktest.exec"

// Exec has the supervisor at the socket explore a test binary, and then runs that.
func Exec(socket, timeout, path string, args []string) error {
	conn, err := net.Dial("unix", socket)
	if err != nil {
		return err
	}
	defer conn.Close()
	dir, err := os.Getwd()
	if err != nil {
		return err
	}
	if err := json.NewEncoder(conn).Encode(binary{Path: path, Dir: dir, Args: args, Env: os.Environ()}); err != nil {
		return err
	}
	var orders worker.Orders
	if err := json.NewDecoder(conn).Decode(&orders.VerdictFile); err != nil {
		return fmt.Errorf("exploring was cut short: %w", err)
	}
	if i := slices.Index(args, "-test.timeout=0s"); i >= 0 {
		args[i] = "-test.timeout=" + timeout
	}
	test := exec.Command(path, args...) //nolint:gosec // as go test would
	test.Stdin, test.Stdout, test.Stderr, test.Env = os.Stdin, os.Stdout, os.Stderr, append(os.Environ(), orders.Env())
	return test.Run()
}
