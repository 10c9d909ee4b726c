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
	scratch     string // a directory for it and its workers
	listener    net.Listener
	serving     sync.WaitGroup
	cancel      context.CancelFunc
	interrupted func() bool
	console     *console
	summary     summary
}

// A binary is one that go test wants to have run.
type binary struct {
	Path, Dir string
	Args, Env []string
}

// Start starts a supervisor, which keeps its files in scratch.
func Start(ctx context.Context, scratch string, settings Settings) (*Supervisor, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", filepath.Join(scratch, "socket"))
	if err != nil {
		return nil, err
	}
	s := &Supervisor{Settings: settings, scratch: scratch, listener: listener, console: newConsole(os.Stderr)}
	s.interrupted = func() bool { return ctx.Err() != nil }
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
// self is the executable of the tasktest command.
func (s *Supervisor) Attach(test *exec.Cmd, self string) {
	// go test must not count the time in which a binary is explored, or waits for its turn.
	test.Args = append(test.Args, "-timeout=0", fmt.Sprintf(`-exec="%s" %s "%s" %s`, self, ExecFlag, s.listener.Addr(), s.Timeout))
	test.Stdout, test.Stderr = s.console.beside(os.Stdout), s.console.beside(os.Stderr)
}

// Stop prints the summary, once no worker is left.
func (s *Supervisor) Stop() {
	interrupted := s.interrupted()
	s.cancel()
	_ = s.listener.Close()
	s.serving.Wait()
	if !interrupted {
		fmt.Fprint(s.console.beside(os.Stderr), s.summary)
	}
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
