package taskhttp

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/cotask/cotask/internal/failure/cancelerr"
	"github.com/cotask/cotask/internal/observe/watched"
)

// ErrBodyConsumed reports that a request could not be sent a second time, because its body has
// already been read and its GetBody field is nil. Test for it with [errors.Is]. To avoid it, set
// GetBody, or give [http.NewRequest] a *bytes.Buffer, a *bytes.Reader or a *strings.Reader.
var ErrBodyConsumed = errors.New("taskhttp: the request's body has been sent already, and it has no GetBody")

// A sharedBody stands in a request for its body, so that the tasks which share the
// request agree on who reads it and who closes it.
type sharedBody struct {
	io.ReadCloser
	tasks atomic.Int64 // those that have not ended
	taken atomic.Bool
}

// sharing lets goroutines make tasks of one request at the same time.
var sharing sync.Mutex

// share counts one more task in, and returns nil if req has no body.
func share(req *http.Request) *sharedBody {
	sharing.Lock()
	defer sharing.Unlock()
	if req.Body == nil || req.Body == http.NoBody {
		return nil
	}
	body, ok := req.Body.(*sharedBody)
	if !ok {
		body = &sharedBody{ReadCloser: req.Body}
		req.Body = body
	}
	body.tasks.Add(1)
	return body
}

func (b *sharedBody) take() bool { return b.taken.CompareAndSwap(false, true) }

// leave closes the body if the last task ends and none has sent it.
func (b *sharedBody) leave() {
	if b.tasks.Add(-1) == 0 && b.take() {
		_ = b.Close()
	}
}

// A keptBody is a response body that holds a task.Keep.
type keptBody struct {
	ctx     context.Context
	body    io.ReadCloser
	release func()
	use     *watched.Use
}

func keepUntilClosed(ctx context.Context, resp *http.Response) io.ReadCloser {
	kept := &keptBody{ctx: ctx, body: resp.Body}
	kept.use, kept.release = watched.KeepInUse(ctx)
	// A RoundTripper may hand a connection over after another status too, as for a CONNECT.
	if _, writable := resp.Body.(io.Writer); writable || resp.StatusCode == http.StatusSwitchingProtocols {
		return upgrade(kept)
	}
	return kept
}

func (b *keptBody) Read(p []byte) (int, error) {
	b.use.Begin()
	defer b.use.End()
	n, err := b.body.Read(p)
	if err != nil && err != io.EOF {
		err = cancelerr.Explain(b.ctx, err) // HTTP/1 reports only the cause, and HTTP/2 only the kind
	}
	return n, err
}

// Close closes first: cancelling first would cost a reusable connection.
func (b *keptBody) Close() error {
	defer b.release()
	return b.body.Close()
}
