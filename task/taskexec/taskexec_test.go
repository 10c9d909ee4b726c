//go:build unix

package taskexec_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/taskexec"
	"github.com/cotask/cotask/task/tasktest"
)

// Real processes cannot run on fake time. These tests wait for events, and for the clock only
// where a grace or a deadline is what they test.

// role makes the test binary another process.
const role = "TASKEXEC_TEST_ROLE"

func TestMain(m *testing.M) {
	switch os.Getenv(role) {
	case "tool":
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
		defer stop()
		cmd := sh(`trap 'exit 130' INT; trap 'echo terminated; exit 3' TERM; (echo $$; exec sleep 1000 >/dev/null) & wait`)
		cmd.Stdout = os.Stdout
		fmt.Println("echo:", cancel.Is(ctx, taskexec.Run(ctx, cmd)))
	default:
		goleak.VerifyTestMain(m)
	}
}

func sh(script string) *exec.Cmd { return exec.Command("sh", "-c", script) } //nolint:gosec // the tests' own

func self(as string) *exec.Cmd {
	cmd := exec.Command(os.Args[0]) //nolint:gosec // this test binary
	cmd.Env = append(os.Environ(), role+"="+as, "GORACE=atexit_sleep_ms=0")
	return cmd
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

// witness gives cmd a pipe as its file 3, which all that it starts inherit. The returned function
// asserts that they have all ended.
func witness(t *testing.T, cmd *exec.Cmd) (assertEnded func()) {
	r, w, err := os.Pipe()
	require.NoError(t, err)
	cmd.ExtraFiles = []*os.File{w}
	return func() {
		defer r.Close()
		require.NoError(t, w.Close())
		raw, err := r.SyscallConn()
		require.NoError(t, err)
		require.NoError(t, raw.Control(func(fd uintptr) { _, err = syscall.Read(int(fd), make([]byte, 1)) }))
		assert.NoError(t, err, "a process still has the pipe open")
	}
}

func TestACancellationStopsTheWholeSessionAndIsAnEcho(t *testing.T) {
	for name, c := range map[string]struct {
		script string
		grace  time.Duration
		said   string
	}{
		"obeys":                 {`sleep 1000 & sleep 1000 & echo ready; wait`, time.Hour, ""},
		"cleans up":             {`trap 'echo tidy; exit 0' TERM; (echo ready; exec sleep 1000) & wait`, time.Hour, "tidy\n"},
		"fails":                 {`trap 'exit 1' TERM; (echo ready; exec sleep 1000) & wait`, time.Hour, ""},
		"is suspended":          {`(kill -STOP $$; echo ready) & wait`, time.Hour, ""},
		"ignores it":            {`trap '' TERM; sleep 1000 & echo ready; wait`, time.Millisecond, ""},
		"has other groups":      {`timeout 1000 sh -c 'echo ready; exec sleep 1000'; echo next`, time.Hour, ""},
		"has one that ignores":  {`bash -c "set -m; (trap '' TERM; echo ready; sleep 1000) & wait"`, time.Millisecond, ""},
		"has a child that does": {`(trap '' TERM; echo ready; sleep 1000) & wait`, time.Millisecond, ""},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, stop := context.WithCancel(t.Context())
			defer stop()
			var out bytes.Buffer
			cmd := sh(c.script)
			cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // as code that was written for os/exec has it
			cmd.WaitDelay, cmd.Stdout = c.grace, writerFunc(func(p []byte) (int, error) { stop(); return out.Write(p) })
			defer witness(t, cmd)()
			err := taskexec.Run(ctx, cmd)
			assert.True(t, cancel.Is(ctx, err), err)
			assert.ErrorIs(t, err, context.Canceled)
			assert.Equal(t, "ready\n"+c.said, out.String())
		})
	}
}

func TestCommandContextGivesAGraceAndAnEcho(t *testing.T) {
	for _, shared := range []bool{false, true} {
		own, stop := context.WithCancel(t.Context())
		cmd := exec.CommandContext(own, "sh", "-c", `trap 'echo tidy >&2; exit 1' TERM; (echo ready; exec sleep 1000) & wait`)
		cmd.WaitDelay, cmd.Stdout = time.Hour, writerFunc(func(p []byte) (int, error) { stop(); return len(p), nil })
		err := taskexec.Run(map[bool]context.Context{false: t.Context(), true: own}[shared], cmd)
		assert.ErrorContains(t, err, "tidy")
		assert.ErrorIs(t, err, context.Canceled)
		assert.True(t, cancel.Is(own, err), err)
	}
}

func TestTheDeadlineOfCommandContextIsInTheError(t *testing.T) {
	own, stop := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer stop()
	err := taskexec.Run(t.Context(), exec.CommandContext(own, "sleep", "1000"))
	assert.ErrorIs(t, err, context.DeadlineExceeded)
	assert.NotErrorIs(t, err, context.Canceled)
}

func TestACommandsOwnCancelFunctionStopsIt(t *testing.T) {
	const script = `trap 'echo usr1; exit 1' USR1; trap 'echo term; exit 1' TERM; (echo ready; exec sleep 1000) & wait`
	for name, c := range map[string]struct {
		cancel func(*exec.Cmd) error
		grace  time.Duration
		said   string
	}{
		"works":       {func(cmd *exec.Cmd) error { return cmd.Process.Signal(syscall.SIGUSR1) }, time.Hour, "usr1\n"},
		"does little": {func(*exec.Cmd) error { return nil }, time.Nanosecond, ""},
		"fails":       {func(*exec.Cmd) error { return io.ErrClosedPipe }, time.Hour, "term\n"},
		"panics":      {func(*exec.Cmd) error { panic("bug") }, time.Hour, ""},
	} {
		for _, ending := range []string{"Run's", "its own"} {
			t.Run(name+"/"+ending, func(t *testing.T) {
				ended, stop := context.WithCancel(t.Context())
				defer stop()
				ctx, own := ended, t.Context()
				if ending == "its own" {
					ctx, own = own, ctx
				}
				var out bytes.Buffer
				cmd, calls := exec.CommandContext(own, "sh", "-c", script), 0
				cmd.Cancel = func() error { calls++; return c.cancel(cmd) }
				cmd.WaitDelay, cmd.Stdout = c.grace, writerFunc(func(p []byte) (int, error) { stop(); return out.Write(p) })
				defer witness(t, cmd)()
				result := testkit.Ending(func() error { return taskexec.Run(ctx, cmd) })
				assert.Equal(t, 1, calls)
				if name == "panics" {
					assert.Equal(t, "bug", testkit.PanicValue(result))
					return
				}
				assert.True(t, cancel.Is(ended, result.Err()), result.Err())
				assert.Equal(t, name == "fails", errors.Is(result.Err(), io.ErrClosedPipe))
				assert.Equal(t, "ready\n"+c.said, out.String())
			})
		}
	}
}

func TestWhatACommandLeavesBehindIsStopped(t *testing.T) {
	cmd := sh(`sleep 1000 >/dev/null & bash -c 'set -m; sleep 1000 &' >/dev/null; echo done`)
	cmd.WaitDelay = time.Hour
	defer witness(t, cmd)()
	out, err := taskexec.Output(t.Context(), cmd)
	assert.NoError(t, err)
	assert.Equal(t, "done\n", string(out))
}

// afterParent is a script's way to wait until its first process has exited and been reaped.
const afterParent = `while kill -0 $$ 2>/dev/null; do :; done`

func TestOutputThatComesAfterTheExitIsWhole(t *testing.T) {
	out, err := taskexec.Output(t.Context(), sh(`(`+afterParent+`; seq 100000) & echo first`))
	assert.NoError(t, err)
	assert.Equal(t, 100001, bytes.Count(out, []byte("\n")))
}

func TestOutputThatIsStillOpenAfterTheGraceIsAnError(t *testing.T) {
	file, err := os.Create(t.TempDir() + "/out")
	require.NoError(t, err)
	defer file.Close()
	for _, out := range []io.Writer{new(bytes.Buffer), file} {
		cmd := sh(`sleep 1000 & echo done`)
		cmd.WaitDelay, cmd.Stdout = time.Millisecond, out
		assertEnded := witness(t, cmd)
		assert.ErrorIs(t, taskexec.Run(t.Context(), cmd), exec.ErrWaitDelay)
		assertEnded()
	}
}

func TestEitherContextEndsTheWaitForOutput(t *testing.T) {
	for _, isOwn := range []bool{false, true} {
		ended, stop := context.WithCancel(t.Context())
		ctx, own := ended, t.Context()
		if isOwn {
			ctx, own = own, ctx
		}
		cmd := exec.CommandContext(own, "sh", "-c", `(`+afterParent+`; echo late; exec sleep 1000) &`)
		cmd.WaitDelay, cmd.Stdout = time.Hour, writerFunc(func(p []byte) (int, error) { stop(); return len(p), nil })
		assertEnded := witness(t, cmd)
		err := taskexec.Run(ctx, cmd)
		assert.True(t, cancel.Is(ended, err), err)
		assertEnded()
	}
}

// The daemon detaches after its parent has gone. Once Run has returned it is told to write to its
// outputs, and then says that it has survived that.
func TestADaemonGoesOn(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("it needs the program setsid")
	}
	for _, keepsOutput := range []bool{false, true} {
		daemonReads, tell, err := os.Pipe()
		require.NoError(t, err)
		hear, daemonWrites, err := os.Pipe()
		require.NoError(t, err)
		cmd := sh(`(` + afterParent + `; exec setsid sh -c 'read _ <&3; echo log; echo log >&2; echo alive >&4') &`)
		cmd.ExtraFiles, cmd.WaitDelay = []*os.File{daemonReads, daemonWrites}, time.Nanosecond
		var want error
		if keepsOutput {
			cmd.Stdout, want = new(bytes.Buffer), exec.ErrWaitDelay
		}
		assert.ErrorIs(t, taskexec.Run(t.Context(), cmd), want)
		require.NoError(t, errors.Join(daemonReads.Close(), daemonWrites.Close(), tell.Close()))
		said, err := io.ReadAll(hear)
		require.NoError(t, errors.Join(err, hear.Close()))
		assert.Equal(t, "alive\n", string(said))
	}
}

func TestASlowWriterGetsAllTheOutput(t *testing.T) {
	var out bytes.Buffer
	cmd := sh(`echo $$; head -c 60000 /dev/zero`)
	cmd.WaitDelay, cmd.Stdout = time.Nanosecond, writerFunc(func(p []byte) (int, error) {
		for pid, _ := strconv.Atoi(strings.Fields(out.String() + string(p))[0]); syscall.Kill(pid, 0) == nil; {
			runtime.Gosched()
		}
		return out.Write(p)
	})
	require.NoError(t, taskexec.Run(t.Context(), cmd))
	assert.Equal(t, 60000, bytes.Count(out.Bytes(), []byte{0}))
}

func TestAWriterThatFailsIsWhyTheCommandDid(t *testing.T) {
	for text, ending := range testkit.BadEndings(errors.New("disk full")) {
		cmd := exec.Command("yes")
		cmd.Stdout = writerFunc(func([]byte) (int, error) { return 0, ending() })
		assert.ErrorContains(t, testkit.Ending(func() error { return taskexec.Run(t.Context(), cmd) }).Err(), text)
	}
}

func TestInputNeedNotBeReadOrEnd(t *testing.T) {
	cmd := exec.Command("head", "-c", "2")
	cmd.Stdin = strings.NewReader(strings.Repeat("a", 1<<20))
	out, err := taskexec.Output(t.Context(), cmd)
	assert.NoError(t, err)
	assert.Equal(t, "aa", string(out))

	blocked, w := io.Pipe()
	defer w.Close()
	cmd = exec.Command("true")
	cmd.Stdin, cmd.WaitDelay = blocked, time.Millisecond
	assert.NoError(t, taskexec.Run(t.Context(), cmd))

	cmd = exec.Command("cat")
	cmd.Stdin = iotest.ErrReader(io.ErrUnexpectedEOF)
	assert.ErrorIs(t, taskexec.Run(t.Context(), cmd), io.ErrUnexpectedEOF)
}

func TestAFileGetsStandardErrorDirectly(t *testing.T) {
	file, err := os.Create(t.TempDir() + "/log")
	require.NoError(t, err)
	defer file.Close()
	cmd := sh(`test ! -p /dev/stderr`)
	cmd.Stderr = file
	assert.NoError(t, taskexec.Run(t.Context(), cmd))
}

func TestAFailureHoldsTheEndOfStandardError(t *testing.T) {
	var all bytes.Buffer
	cmd := sh(`echo out; seq 100000 >&2; printf '\033[2Jlast\n' >&2; exit 3 # secret`)
	cmd.Stdout, cmd.Stderr = &all, &all
	err := taskexec.Run(t.Context(), cmd)
	exit, ok := errors.AsType[*exec.ExitError](err)
	require.True(t, ok, err)
	assert.Equal(t, all.Bytes()[all.Len()-4096:], exit.Stderr)
	assert.Regexp(t, `^sh: exit status 3: …[\d\n]+\n100000\n\x{FFFD}\[2Jlast$`, err.Error())
	assert.True(t, strings.HasPrefix(all.String(), "out\n1\n2\n"))

	assert.ErrorIs(t, taskexec.Run(t.Context(), exec.Command("no-such-program")), exec.ErrNotFound)
	assert.Panics(t, func() { _ = taskexec.Run(t.Context(), cmd) })
	assert.Panics(t, func() { _, _ = taskexec.Output(t.Context(), nil) })
}

// A terminal sends Ctrl-C to the whole of its foreground process group.
func TestCtrlCIsAnEchoAndADeathLeavesNoOrphan(t *testing.T) {
	for sent, want := range map[syscall.Signal]string{syscall.SIGINT: "terminated\necho: true\n", syscall.SIGKILL: "terminated\n"} {
		if sent == syscall.SIGKILL && runtime.GOOS != "linux" {
			continue
		}
		tool := self("tool")
		tool.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		out, err := tool.StdoutPipe()
		require.NoError(t, err)
		require.NoError(t, tool.Start())
		var group int
		_, err = fmt.Fscanln(out, &group)
		require.NoError(t, err)
		require.NoError(t, syscall.Kill(-tool.Process.Pid, sent))
		said, _ := io.ReadAll(out)
		assert.Regexp(t, "^("+regexp.QuoteMeta(want)+")+$", string(said)) // Linux can signal again as each of the parent's threads dies
		_ = tool.Wait()
		_ = syscall.Kill(-group, syscall.SIGKILL)
	}
}

func TestCommandsUnderAnyScheduleOrCancellation(t *testing.T) {
	scenario := func(t *testing.T, ctx context.Context) {
		outs, err := task.Map(ctx, "echo", 2, []string{"a", "b"}, func(ctx context.Context, word string) ([]byte, error) {
			return taskexec.Output(ctx, exec.Command("echo", word)) //nolint:gosec // constants
		})
		if !cancel.Is(ctx, err) {
			assert.NoError(t, err)
			assert.Equal(t, "a\nb\n", string(bytes.Join(outs, nil)))
		}
	}
	tasktest.Explore(t, scenario, tasktest.Runs(10))
	tasktest.CancelEverywhere(t, scenario)
}
