package supervisor

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cotask/cotask/internal/explore/worker"
)

// A process is a test binary that runs as a worker.
type process struct {
	hello   worker.Reply
	input   io.WriteCloser
	output  *bufio.Reader
	printed []byte // the end of what the tests have written since the last job began
	kill    context.CancelFunc
	stop    func()
}

const (
	// exitTime is how long a worker has for the rest of its TestMain, once it is dismissed.
	exitTime = 10 * time.Second

	// startTime is how long it has for the first part.
	startTime = 5 * time.Minute

	mostPrinted = 64 << 10
)

// keptFlags are those of package testing that change what a test does. The rest are about the one plain run.
var keptFlags = []string{"run", "skip", "short", "parallel", "fullpath", "list"}

func workerArgs(args []string) []string {
	return slices.DeleteFunc(slices.Clone(args), func(arg string) bool {
		name, isTestings := strings.CutPrefix(arg, "-test.")
		name, _, _ = strings.Cut(name, "=")
		return isTestings && !slices.Contains(keptFlags, name)
	})
}

// start starts a worker, and waits until it has said which tests it has. Unless repeatsRaces is set, the
// race detector reports each race in it only once.
func (s *Supervisor) start(ctx context.Context, b binary, repeatsRaces bool) (*process, error) {
	temporary, err := os.MkdirTemp(s.scratch, "") // for what a run that is abandoned does not remove
	if err != nil {
		return nil, err
	}
	orders, race := s.Orders, os.Getenv("GORACE")+" atexit_sleep_ms=0 halt_on_error=0"
	orders.Serve = true
	if repeatsRaces {
		race += " suppress_equal_stacks=0 suppress_equal_addresses=0"
	}
	ctx, kill := context.WithCancel(ctx)
	cmd := exec.CommandContext(ctx, b.Path, workerArgs(b.Args)...) //nolint:gosec // as go test would
	cmd.Dir, cmd.Env = b.Dir, append(slices.Clone(b.Env), orders.Env(), "GORACE="+race, "TMPDIR="+temporary)
	output, outputEnd := io.Pipe()
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = outputEnd, outputEnd, 100*time.Millisecond
	input, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		kill()
		return nil, err
	}
	go func() {
		_ = cmd.Wait() // the replies tell how it has gone
		_ = outputEnd.Close()
	}()
	p := &process{input: input, output: bufio.NewReader(output), kill: kill}
	p.stop = sync.OnceFunc(func() {
		p.dismiss()
		defer time.AfterFunc(exitTime, kill).Stop()
		_, _ = io.Copy(io.Discard, output) // until it has exited
		kill()
		_ = os.RemoveAll(temporary)
	})
	p.hello, err = p.receive(startTime)
	return p, err
}

// dismiss has the worker cut a search short, and exit. It may be called while a job is going on.
func (p *process) dismiss() { _ = p.input.Close() }

// do has the worker do a job. The worker is stopped if it is spent, or has not answered.
func (p *process) do(job worker.Job, limit time.Duration) (worker.Reply, error) {
	p.printed = nil
	_ = json.NewEncoder(p.input).Encode(job) // if it has exited, receive says why
	reply, err := p.receive(limit)
	if reply.Spent {
		p.stop()
	}
	return reply, err
}

func (p *process) receive(limit time.Duration) (worker.Reply, error) {
	defer time.AfterFunc(limit, p.kill).Stop()
	for {
		line, err := p.output.ReadBytes('\n')
		text, encoded, isReply := bytes.Cut(line, []byte(worker.ReplyMark))
		p.printed = append(p.printed, text...)
		if len(p.printed) > 2*mostPrinted {
			p.printed = slices.Clone(p.printed[len(p.printed)-mostPrinted:])
		}
		var reply worker.Reply
		switch {
		case err != nil:
			p.stop()
			return worker.Reply{Spent: true}, fmt.Errorf("the process ended%s", lastWords(p.printed))
		case !isReply || json.Unmarshal(encoded, &reply) != nil:
		case reply.WarmedUp:
			p.printed = nil
		default:
			return reply, nil
		}
	}
}

// lastWords returns the line of a process's output that is most likely to say why it has ended.
func lastWords(output []byte) string {
	lines := strings.Split(strings.TrimSpace(string(output)), "\n")
	line := lines[len(lines)-1]
	if i := slices.IndexFunc(lines, func(line string) bool {
		return strings.HasPrefix(line, "panic: ") || strings.HasPrefix(line, "fatal error: ")
	}); i >= 0 {
		line = lines[i]
	}
	if line == "" {
		return ""
	}
	return fmt.Sprintf(" with %.200q", line)
}
