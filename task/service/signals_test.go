//go:build unix

package service_test

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/service"
	"github.com/cotask/cotask/task/taskexec"
)

// stopsBy makes the test binary a service that stops in the way that it names.
const stopsBy = "SERVICE_TEST_STOPS_BY"

// runAsChild runs a service whose Stop lasts until standard input ends.
func runAsChild(how string) {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	err := service.RunUntilSignal(ctx, service.Part{Name: "drain",
		Run: func(_ context.Context, ready func()) error {
			ready()
			switch how {
			case "context":
				stop()
			case "failure":
				return errBroken
			case "signal":
				return syscall.Kill(os.Getpid(), syscall.SIGINT)
			}
			return nil
		},
		Stop: func(context.Context) error {
			fmt.Println("stopping")
			_, err := io.Copy(io.Discard, os.Stdin)
			return err
		}, Grace: time.Hour})
	fmt.Println("stopped:", err)
}

func TestOnlyASecondSignalEndsTheProcess(t *testing.T) {
	if how := os.Getenv(stopsBy); how != "" {
		runAsChild(how)
		os.Exit(0)
	}
	start := func(how string) (*exec.Cmd, io.Closer, io.Reader) {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$") //nolint:gosec // this test binary
		child.Env = append(os.Environ(), stopsBy+"="+how, "GORACE=atexit_sleep_ms=0")
		in, err := child.StdinPipe()
		require.NoError(t, err)
		out, err := child.StdoutPipe()
		require.NoError(t, errors.Join(err, child.Start()))
		lines := bufio.NewReader(out)
		_, err = lines.ReadString('\n')
		require.NoError(t, err)
		return child, in, lines
	}
	for how, want := range map[string]string{"context": "stopped: <nil>", "failure": `stopped: part "drain": broken`} {
		child, in, out := start(how)
		require.NoError(t, child.Process.Signal(syscall.SIGTERM))
		require.NoError(t, in.Close())
		said, _ := io.ReadAll(out)
		assert.Contains(t, string(said), want)
		_ = child.Wait()
	}
	for _, how := range []string{"context", "signal"} {
		child, _, _ := start(how)
		ended := make(chan error, 1)
		go func() { ended <- child.Wait() }()
		// Signals that come close together count as one, and the child cannot tell when it has had the first.
		require.Eventually(t, func() bool { return child.Process.Signal(syscall.SIGTERM) != nil }, time.Minute, 10*time.Millisecond)
		assert.EqualError(t, <-ended, "signal: terminated")
	}
}

func failureOf(ctx context.Context, script string) error {
	return taskexec.Run(context.Background(), exec.CommandContext(ctx, "sh", "-c", script)) //nolint:gosec // constants
}

func TestACommandThatDiesOfTheStopsSignalHasNotFailed(t *testing.T) {
	terminated, killed := failureOf(t.Context(), "kill -TERM $$"), failureOf(t.Context(), "kill -KILL $$")
	trapped, timedOut := failureOf(t.Context(), "exit 143"), failureOf(testkit.Within(t.Context(), t, 50*time.Millisecond), "sleep 1000")
	const stopAt, during = time.Minute, time.Minute + time.Second
	for name, c := range map[string]struct {
		at, timeout        time.Duration
		exit, beside, want error
	}{
		"during the stop":       {at: during, exit: terminated},
		"by its exit status":    {at: during, exit: trapped},
		"by that of SIGINT":     {at: during, exit: failureOf(t.Context(), "exit 130")},
		"a moment before":       {at: stopAt - time.Millisecond, exit: terminated},
		"long before":           {at: time.Second, exit: terminated, want: terminated},
		"of SIGKILL":            {at: during, exit: killed, want: killed},
		"of its own context":    {at: during, exit: timedOut, want: timedOut},
		"of its own Timeout":    {at: during, exit: terminated, timeout: stopAt, want: terminated},
		"beside a real failure": {at: during, exit: terminated, beside: errBroken, want: errBroken},
	} {
		t.Run(name, func(t *testing.T) {
			testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
				logs := testkit.Logs(t)
				failing := func(err error) *task.Task[struct{}] {
					return task.NewVoid("command", func(context.Context) error { time.Sleep(c.at); return err }).Timeout(cmp.Or(c.timeout, time.Hour))
				}
				commands := func(ctx context.Context) error { return task.Join(ctx, failing(c.beside), failing(c.exit)) }
				err := service.Run(testkit.CancelledAfter(ctx, t, stopAt, nil),
					service.Part{Name: "helper", Run: func(ctx context.Context, ready func()) error { ready(); return commands(ctx) }},
					service.Every("job", time.Hour, commands),
					service.Part{Name: "api", Stop: func(ctx context.Context) error { return errors.Join(task.Sleep(ctx, 5*time.Second), terminated) }})
				assert.ErrorIs(t, err, c.want)
				assert.Equal(t, errors.Is(c.want, terminated), errors.Is(err, terminated))
				assert.Equal(t, c.want != nil, len(logs.Entries()) > 0, logs)
			})
		})
	}
}

func TestACommandWhoseDeathCausesTheStopHasFailed(t *testing.T) {
	terminated := failureOf(t.Context(), "kill -TERM $$")
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		failing := func(name string, after time.Duration, err error) service.Part {
			return service.Part{Name: name, Run: func(_ context.Context, ready func()) error { ready(); time.Sleep(after); return err }}
		}
		err := service.Run(ctx, failing("sidecar", time.Second, terminated), failing("client", time.Second+time.Millisecond, errBroken))
		assert.ErrorIs(t, err, terminated)
		assert.ErrorIs(t, err, errBroken)
	})
}
