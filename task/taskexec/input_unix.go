//go:build unix

package taskexec

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"time"

	"github.com/cotask/cotask/trycontainer"
)

// An input copies a reader to a command. Package exec would do that too, but then Wait does not
// return while a Read blocks. Its methods do nothing if it is nil.
type input struct {
	from   io.Reader
	r, w   *os.File
	copied chan trycontainer.Try[int64] // nil until it is started
}

// redirectInput returns nil if the command can read its input directly.
func redirectInput(cmd *exec.Cmd) (*input, error) {
	if _, isFile := cmd.Stdin.(*os.File); isFile || cmd.Stdin == nil {
		return nil, nil
	}
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	in := &input{from: cmd.Stdin, r: r, w: w}
	cmd.Stdin = r
	return in, nil
}

func (in *input) start() {
	if in == nil {
		return
	}
	_ = in.r.Close()
	in.copied = make(chan trycontainer.Try[int64], 1)
	go func() {
		result := trycontainer.Recovered[int64](nil, nil)
		defer func() { _ = in.w.Close(); in.copied <- result }()
		result = trycontainer.Catch(func() (int64, error) { return io.Copy(unread{in.w}, in.from) })
	}()
}

// finish returns the reader's failure.
func (in *input) finish(patience time.Duration) error {
	if in == nil {
		return nil
	}
	_, _ = in.r.Close(), in.w.Close()
	if in.copied == nil {
		return nil
	}
	select {
	case result := <-in.copied:
		if _, err := result.Raise(); !errors.Is(err, errUnread) {
			return err
		}
	case <-time.After(patience):
	}
	return nil
}

// errUnread is no failure: a command need not read all its input.
var errUnread = errors.New("the command has closed its input")

// unread is a pipe whose every error is errUnread.
type unread struct{ file *os.File }

func (u unread) Write(p []byte) (int, error) {
	n, err := u.file.Write(p)
	if err != nil {
		err = errUnread
	}
	return n, err
}
