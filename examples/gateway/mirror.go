package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/taskhttp"
)

// askMirror gives up on a mirror that is silent for g.timeout, before its answer or
// during it. A Timeout would count the whole download, and cut off a large file.
func (g *gateway) askMirror(req *http.Request) *task.Task[*http.Response] {
	return task.New("ask mirror", func(ctx context.Context) (*http.Response, error) {
		stalled := cancel.NewSource()
		timer := time.AfterFunc(g.timeout, func() {
			stalled.Cancel(fmt.Errorf("the mirror was silent for %v: %w", g.timeout, context.DeadlineExceeded))
		})
		defer timer.Stop()
		resp, err := taskhttp.RequestOK("GET", g.client, req).CancelOn(stalled.Token()).Await(ctx)
		if err == nil {
			resp.Body = &timedBody{resp.Body, timer, g.timeout}
		}
		return resp, err
	}).OnDiscard(func(resp *http.Response) { _ = resp.Body.Close() })
}

// A timedBody runs the timer only during a Read, so that a slow client does not count.
type timedBody struct {
	io.ReadCloser
	timer *time.Timer
	limit time.Duration
}

func (b *timedBody) Read(p []byte) (int, error) {
	b.timer.Reset(b.limit)
	defer b.timer.Stop()
	return b.ReadCloser.Read(p)
}
