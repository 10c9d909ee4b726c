//go:build unix

package taskexec

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"reflect"
	"sync"
	"syscall"
	"time"

	"github.com/cotask/cotask/trycontainer"
)

// outputs copies a command's output to writers. Package exec would do that too, but then Wait
// does not return at the command's exit, or else cuts off a writer that is slow.
type outputs struct {
	pipes   []*pipe
	copying sync.WaitGroup
}

type pipe struct {
	r, w   *os.File
	to     io.Writer
	result trycontainer.Try[int64]
}

func (o *outputs) redirect(cmd *exec.Cmd) error {
	shared := reflect.ValueOf(cmd.Stderr).Comparable() && cmd.Stdout == cmd.Stderr
	err := o.through(&cmd.Stderr)
	if shared {
		cmd.Stdout = cmd.Stderr
	}
	return errors.Join(err, o.through(&cmd.Stdout))
}

// through replaces *stream with a pipe, unless the command can write to it directly.
func (o *outputs) through(stream *io.Writer) error {
	if _, isFile := (*stream).(*os.File); isFile || *stream == nil {
		return nil
	}
	r, w, err := os.Pipe()
	if err == nil {
		o.pipes, *stream = append(o.pipes, &pipe{r: r, w: w, to: *stream, result: trycontainer.Of[int64](0, nil)}), w
	}
	return err
}

func (o *outputs) start() {
	for _, p := range o.pipes {
		_ = p.w.Close()
		o.copying.Go(func() {
			defer p.r.Close() // so that the command does not wait for a writer that has failed
			p.result = trycontainer.Recovered[int64](nil, nil)
			p.result = trycontainer.Catch(p.copy)
		})
	}
}

func (p *pipe) copy() (int64, error) {
	const largestPipe = 1 << 20
	return io.Copy(p.to, io.MultiReader(untilFinish{p.r}, io.LimitReader(pending{p.r}, largestPipe)))
}

// finish copies what the pipes hold, and does not wait for a daemon that keeps them open.
func (o *outputs) finish() (err error) {
	for _, p := range o.pipes {
		_ = p.r.SetReadDeadline(time.Unix(1, 0))
	}
	o.copying.Wait()
	for _, p := range o.pipes {
		_, _ = p.r.Close(), p.w.Close()
	}
	for _, p := range o.pipes {
		_, failure := p.result.Raise()
		err = errors.Join(err, failure)
	}
	return err
}

// untilFinish reads a pipe, and takes the deadline that finish sets for its end.
type untilFinish struct{ file *os.File }

func (u untilFinish) Read(buf []byte) (int, error) {
	n, err := u.file.Read(buf)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = io.EOF
	}
	return n, err
}

// pending reads a pipe, and takes an empty one to have ended.
type pending struct{ file *os.File }

func (p pending) Read(buf []byte) (n int, err error) {
	raw, err := p.file.SyscallConn()
	if err == nil {
		err = raw.Control(func(fd uintptr) { n, _ = syscall.Read(int(fd), buf) })
	}
	if err == nil && n <= 0 {
		return 0, io.EOF
	}
	return n, err
}
