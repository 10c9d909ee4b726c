package taskhttp

import (
	"context"
	"io"
	"sync"

	"github.com/cotask/cotask/cancel"
)

// An upgradedBody is a body that is the connection itself, as after a 101. net/http stops
// watching the context once it has handed that over, so the body is closed when the context ends.
type upgradedBody struct {
	*keptBody
	closeConn func() error // only the first call closes it
	unwatch   func() bool
}

// upgrade returns a body that can write, and close for writing, if the connection can.
func upgrade(kept *keptBody) io.ReadCloser {
	b := &upgradedBody{keptBody: kept, closeConn: sync.OnceValue(kept.body.Close)}
	b.unwatch = context.AfterFunc(kept.ctx, func() { _ = b.closeConn() })
	writer, ok := kept.body.(io.Writer)
	if !ok { // http.Client wraps the body if it has a Timeout
		return b
	}
	writable := writableBody{b, writer}
	if half, ok := kept.body.(halfCloser); ok {
		return struct {
			writableBody
			halfCloser
		}{writable, half}
	}
	return writable
}

func (b *upgradedBody) Read(p []byte) (int, error) {
	n, err := b.keptBody.Read(p)
	return n, cancel.Echo(b.ctx, err)
}

func (b *upgradedBody) Close() error {
	defer b.release()
	b.unwatch()
	return b.closeConn()
}

type writableBody struct {
	*upgradedBody
	writer io.Writer
}

func (b writableBody) Write(p []byte) (int, error) {
	n, err := b.writer.Write(p)
	return n, cancel.Echo(b.ctx, err)
}

type halfCloser interface{ CloseWrite() error }
