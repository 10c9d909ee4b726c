package supervisor

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/cotask/cotask/internal/explore/worker"
)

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
	return runPlainly(path, args, timeout, orders)
}

// runPlainly does what go test would with its -timeout. It passes that on, and ends a binary that has not
// exited a minute later, unless that runs benchmarks.
func runPlainly(path string, args []string, timeout string, orders worker.Orders) error {
	if i := slices.Index(args, "-test.timeout=0s"); i >= 0 {
		args[i] = "-test.timeout=" + timeout
	}
	ctx := context.Background()
	limit, _ := time.ParseDuration(timeout) // the command has checked it
	if limit > 0 && !slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "-test.bench=") }) {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, limit+time.Minute)
		defer cancel()
	}
	test := exec.CommandContext(ctx, path, args...) //nolint:gosec // as go test would
	test.Stdin, test.Stdout, test.Stderr, test.Env = os.Stdin, os.Stdout, os.Stderr, append(os.Environ(), orders.Env())
	test.Cancel, test.WaitDelay = func() error { return test.Process.Signal(syscall.SIGQUIT) }, 5*time.Second // for a dump of its stacks
	return test.Run()
}
