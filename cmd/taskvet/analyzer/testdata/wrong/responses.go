package wrong

import (
	"context"
	"encoding/json"
	"io"
	"log"
	"net/http"
	"time"

	"cases/client"

	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/stream"
	"github.com/cotask/cotask/task/taskhttp"
)

func droppedResponses(ctx context.Context, s *task.Scope, req *http.Request) error {
	taskhttp.Request("never sent", nil, req)                  // want "task never runs"
	taskhttp.Request("statement", nil, req).Await(ctx)        // want "never closed"
	taskhttp.Request("detached", nil, req).Detach(ctx)        // want "never closed"
	taskhttp.Request("started", nil, req).Start(s)            // want "never closed"
	_ = task.Join(ctx, client.Get(req))                       // want "never closed"
	_ = client.Get(req).AwaitTry(ctx).Err()                   // want "never closed"
	_, err := client.Get(req).Timeout(time.Second).Await(ctx) // want "never closed"
	return err
}

func readResponses(ctx context.Context, s *task.Scope, req *http.Request, v any) error {
	won, _ := task.Race(ctx, client.Get(req)) // want "never closed"
	if won != nil && !won.Close {
		_, _ = io.ReadAll(won.Body)
	}

	closed, open := client.Get(req), client.Get(req) // want "never closed"
	if err := task.Join(ctx, closed, open); err != nil {
		return err
	}
	closed.Value().Body.Close()
	log.Print(open.Value().Status)

	future := client.Get(req).Start(s) // want "never closed"
	resp, _ := future.Await(ctx)
	if err := taskhttp.CheckStatus(resp); err != nil {
		return err
	}
	return json.NewDecoder(resp.Body).Decode(v)
}

func manyResponses(ctx context.Context, reqs []*http.Request) {
	var appended []*task.Task[*http.Response]
	indexed := make([]*task.Task[*http.Response], len(reqs))
	for i, req := range reqs {
		appended = append(appended, client.Get(req)) // want "never closed"
		indexed[i] = client.Get(req)                 // want "never closed"
	}
	all, _ := task.All(ctx, appended...)
	for _, resp := range all {
		log.Print(len(all), resp.Status)
	}
	for resp, err := range stream.Completed(indexed...).All(ctx) {
		log.Print(resp.Cookies(), err)
	}
	_, _ = task.Map(ctx, "send", 2, reqs, send) // want "never closed"
}

func send(ctx context.Context, req *http.Request) (*http.Response, error) {
	return client.Get(req).Await(ctx)
}

func wrappedResponses(ctx context.Context, req *http.Request) {
	task.New("outer", func(ctx context.Context) (*http.Response, error) { return send(ctx, req) }).Await(ctx) // want "never closed"

	resp, _ := send(ctx, req)
	defer resp.Body.Close()
	resp, _ = send(ctx, req) // want "never closed"
	log.Print(resp.Status)
}

func skipsClose(ctx context.Context, req *http.Request) error {
	resp, err := send(ctx, req)
	if err != nil {
		return err
	}
	if resp.StatusCode != http.StatusOK {
		return io.EOF // want "leaves the response open"
	}
	if _, err := io.ReadAll(resp.Body); err != nil {
		return err // want "leaves the response open"
	}
	return resp.Body.Close()
}

func skipsCloseInOneTest(ctx context.Context, req *http.Request) (*http.Response, error) {
	resp, err := send(ctx, req)
	if err != nil || resp.StatusCode != http.StatusOK {
		return nil, err // want "leaves the response open"
	}
	return resp, nil
}
