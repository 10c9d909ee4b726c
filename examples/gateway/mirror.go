package main

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"

	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/stream"
	"github.com/cotask/cotask/task/taskhttp"
)

// download asks up to three mirrors for a file, and streams the first answer. The first chunk is
// empty, and says that a mirror has answered. Each chunk is valid until the loop asks for the next.
//
// The stream fails if that mirror then falls silent for g.timeout. A Timeout would count the whole
// download, and so cut off a large file or a slow client.
func (g *gateway) download(name string) *stream.Stream[[]byte] {
	return stream.Generate("download", func(ctx context.Context, yield func([]byte) error) error {
		var attempts []*task.Task[*http.Response]
		for _, mirror := range rand.Perm(mirrors)[:3] {
			attempts = append(attempts, g.askMirror(mirror, name).Through(g.mirrorBreakers.For(mirror)).Retry(retry))
		}
		// stream.First would ask all three at once, where Hedge usually needs only one.
		resp, err := task.Hedge(ctx, g.hedgeDelay, attempts...)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		if err := yield(nil); err != nil {
			return err
		}
		_, err = io.Copy(writerFunc(yield), resp.Body)
		return err
	}).IdleTimeout(0, g.timeout) // askMirror limits each wait for an answer
}

// askMirror waits g.timeout for a mirror to answer. It makes the request a stream of one value,
// because IdleTimeout stops counting at that value, and a Timeout would go on while the body is read.
func (g *gateway) askMirror(mirror int, name string) *task.Task[*http.Response] {
	return task.New("ask mirror", func(ctx context.Context) (*http.Response, error) {
		req, err := g.newRequest(fmt.Sprintf("/mirror/%d/%s", mirror, name))
		if err != nil {
			return nil, task.Permanent(err)
		}
		answer := stream.Completed(taskhttp.RequestOK("GET", g.client, req)).IdleTimeout(g.timeout, 0)
		responses, err := stream.Collect(ctx, answer)
		if err != nil {
			for _, late := range responses { // it came just as this task was cancelled
				_ = late.Body.Close()
			}
			return nil, err
		}
		return responses[0], nil
	}).OnDiscard(func(resp *http.Response) { _ = resp.Body.Close() })
}

// A writerFunc is an io.Writer that passes each chunk to a function.
type writerFunc func([]byte) error

func (f writerFunc) Write(chunk []byte) (int, error) {
	if err := f(chunk); err != nil {
		return 0, err
	}
	return len(chunk), nil
}
