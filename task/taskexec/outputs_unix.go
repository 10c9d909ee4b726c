//go:build unix

package taskexec

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"reflect"
	"slices"
	"syscall"
	"time"

	"github.com/cotask/cotask/trycontainer"
)

// outputs copies a command's output to writers. Package exec would do that too, but then Wait
// does not return at the command's exit, or else cuts off a writer that is slow.
type outputs struct {
	pipes []*pipe
	files []os.FileInfo // those that the command writes to directly
}

type pipe struct {
	r, w   *os.File
	to     io.Writer
	copied chan struct{} // nil until it is started; once it is closed, the rest may be read
	result trycontainer.Try[int64]
	ended  bool // every process has closed its end
}

// isWanted reports whether the caller has asked for this output. The end of standard error is
// otherwise kept only for an error's message, and so is not worth waiting for.
func (p *pipe) isWanted() bool {
	_, onlyTail := p.to.(*tail)
	return !onlyTail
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
	switch to := (*stream).(type) {
	case nil:
		return nil
	case *os.File:
		if !slices.ContainsFunc(o.pipes, func(p *pipe) bool { return p.w == to }) {
			o.noteFile(to)
		}
		return nil
	}
	r, w, err := os.Pipe()
	if err == nil {
		o.pipes, *stream = append(o.pipes, &pipe{r: r, w: w, to: *stream}), w
	}
	return err
}

func (o *outputs) noteFile(file *os.File) {
	null, _ := os.Stat(os.DevNull)
	if info, err := file.Stat(); err == nil && !os.SameFile(info, null) {
		o.files = append(o.files, info)
	}
}

func (o *outputs) start() {
	for _, p := range o.pipes {
		_ = p.w.Close()
		p.copied = make(chan struct{})
		go func() {
			defer close(p.copied)
			defer func() {
				if p.result.Err() != nil { // so that the command does not wait for a writer that has failed
					p.ended = true
					_ = p.r.Close()
				}
			}()
			p.result = trycontainer.Recovered[int64](nil, nil)
			p.result = trycontainer.Catch(func() (int64, error) { return io.Copy(p.to, io.MultiReader(untilFinish{p.r}, p.rest())) })
		}()
	}
}

// rest returns a reader of what p holds now. It ends even if a daemon goes on writing.
func (p *pipe) rest() io.Reader {
	const largestPipe = 1 << 20
	return io.LimitReader(pending{p}, largestPipe+1)
}

// copying returns the channel of a wanted output that is still being copied, or nil.
func (o *outputs) copying() <-chan struct{} {
	for _, p := range o.pipes {
		select {
		case <-p.copied:
		default:
			if p.isWanted() {
				return p.copied
			}
		}
	}
	return nil
}

// finish copies what the pipes hold, and waits for no more. It reports whether the wanted ones had
// ended, and returns the failures of the writers.
func (o *outputs) finish() (whole bool, err error) {
	o.stopCopying()
	whole = true
	for _, p := range o.pipes {
		_, failure := p.result.Raise()
		whole, err = whole && (p.ended || !p.isWanted()), errors.Join(err, failure)
	}
	return whole, err
}

func (o *outputs) stopCopying() {
	for _, p := range o.pipes {
		_ = p.r.SetReadDeadline(time.Unix(1, 0))
	}
	for _, p := range o.pipes {
		if p.copied != nil {
			<-p.copied
		}
	}
}

// close is for when the session has ended, or was never begun.
func (o *outputs) close() {
	o.stopCopying()
	for _, p := range o.pipes {
		_ = p.w.Close()
		if !p.ended {
			_, _ = io.Copy(io.Discard, p.rest())
		}
		if !p.ended {
			discardForDaemon(p.r)
		}
		_ = p.r.Close()
	}
}

// discardForDaemon leaves a process to read a pipe that a daemon still has open, and which ends when
// the daemon closes it. With no reader, the daemon would die of SIGPIPE at its next line of output.
// A goroutine would not do, since the daemon may outlive this program.
func discardForDaemon(pipe *os.File) {
	reader := exec.Command("/bin/sh", "-c", "cat <&3 &")
	reader.Dir, reader.ExtraFiles, reader.SysProcAttr = "/", []*os.File{pipe}, &syscall.SysProcAttr{Setsid: true}
	_ = reader.Run() // the command itself has ended either way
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

// pending reads a pipe without waiting, and returns io.EOF once that is empty.
type pending struct{ pipe *pipe }

func (p pending) Read(buf []byte) (n int, err error) {
	raw, err := p.pipe.r.SyscallConn()
	if err == nil {
		err = raw.Control(func(fd uintptr) { n, _ = syscall.Read(int(fd), buf) })
	}
	if err == nil && n <= 0 {
		p.pipe.ended = n == 0
		return 0, io.EOF
	}
	return n, err
}
