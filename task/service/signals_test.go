//go:build unix

package service_test

import (
	"bufio"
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
		go func() {
			for child.Process.Signal(syscall.SIGTERM) == nil { // signals that come close together count as one
				testkit.Gosched()
			}
		}()
		assert.EqualError(t, child.Wait(), "signal: terminated")
	}
}

func TestACommandThatDiesOfTheStopsSignalHasNotFailed(t *testing.T) {
	diedOf := func(signal string) error {
		return taskexec.Run(t.Context(), exec.Command("sh", "-c", "kill -"+signal+" $$")) //nolint:gosec // constants
	}
	terminated, killed := diedOf("TERM"), diedOf("KILL")
	after := func(d time.Duration, err error) *task.Task[struct{}] {
		return task.NewVoid("command", func(context.Context) error { time.Sleep(d); return err })
	}
	const stopAt = time.Minute
	for name, c := range map[string]struct {
		tasks func() []*task.Task[struct{}]
		want  error
	}{
		"during the stop": {func() []*task.Task[struct{}] { return []*task.Task[struct{}]{after(stopAt+time.Second, terminated)} }, nil},
		"a moment before": {func() []*task.Task[struct{}] {
			return []*task.Task[struct{}]{after(stopAt-time.Millisecond, terminated)}
		}, nil},
		"long before": {func() []*task.Task[struct{}] { return []*task.Task[struct{}]{after(time.Second, terminated)} }, terminated},
		"of SIGKILL":  {func() []*task.Task[struct{}] { return []*task.Task[struct{}]{after(stopAt+time.Second, killed)} }, killed},
		"of its own Timeout": {func() []*task.Task[struct{}] {
			return []*task.Task[struct{}]{after(stopAt+time.Second, terminated).Timeout(stopAt)}
		}, terminated},
		"beside a failure": {func() []*task.Task[struct{}] {
			return []*task.Task[struct{}]{after(stopAt+time.Second, terminated), after(stopAt+2*time.Second, errBroken)}
		}, errBroken},
	} {
		t.Run(name, func(t *testing.T) {
			testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
				logs := testkit.Logs(t)
				commands := func(ctx context.Context) error { _, err := task.All(ctx, c.tasks()...); return err }
				err := service.Run(cancelledAfter(ctx, t, stopAt),
					service.Part{Name: "helper", Run: func(ctx context.Context, ready func()) error { ready(); return commands(ctx) }},
					service.Every("job", time.Hour, commands),
					service.Part{Name: "api", Stop: func(ctx context.Context) error { return errors.Join(task.Sleep(ctx, 5*time.Second), terminated) }})
				assert.ErrorIs(t, err, c.want)
				assert.Equal(t, c.want == terminated, errors.Is(err, terminated)) //nolint:errorlint // the very one
				assert.Equal(t, c.want != nil, len(logs.Entries()) > 0, logs)
			})
		})
	}
}
