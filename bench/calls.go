package main

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

// This file has the calls that a request makes. They are the same code on every side.

// A backend answers from a goroutine of its own, as a connection's reader does.
var backend = sync.OnceValue(func() chan<- chan<- struct{} {
	requests := make(chan chan<- struct{}, 1<<16)
	go func() {
		for reply := range requests {
			reply <- struct{}{}
		}
	}()
	return requests
})

// parking selects on a reply and on its context.
func parking(ctx context.Context, i int) (int, error) {
	reply := make(chan struct{}, 1)
	backend() <- reply
	return awaitReply(ctx, i, reply)
}

// overlapping returns a parking for n calls, none of which is answered until all have asked.
func overlapping(n int) job {
	replies := make([]chan struct{}, n)
	var asked atomic.Int64
	return func(ctx context.Context, i int) (int, error) {
		replies[i] = make(chan struct{}, 1)
		if asked.Add(1) == int64(n) {
			for _, reply := range replies {
				backend() <- reply
			}
		}
		return awaitReply(ctx, i, replies[i])
	}
}

func awaitReply(ctx context.Context, i int, reply <-chan struct{}) (int, error) {
	select {
	case <-reply:
		return i, nil
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

// stalling gets no reply.
func stalling(ctx context.Context, _ int) (int, error) {
	<-ctx.Done()
	return 0, ctx.Err()
}

type answer struct {
	ID    int
	Name  string
	Roles []string
}

var encodedAnswer = []byte(`{"ID": 1, "Name": "ada", "Roles": ["reader", "writer"]}`)

// client is parking as a client library does it: under some layers of its own, with a context
// that it derives, and with an answer to decode.
func client(ctx context.Context, i int) (int, error) { return inLayers(ctx, i, *callDepth, parking) }

// asClient is client with another way to wait.
func asClient(wait job) job {
	return func(ctx context.Context, i int) (int, error) { return inLayers(ctx, i, *callDepth, wait) }
}

//go:noinline
func inLayers(ctx context.Context, i, layers int, wait job) (int, error) {
	if layers > 0 {
		var locals [16]int
		locals[layers%len(locals)] = i
		return inLayers(ctx, locals[layers%len(locals)], layers-1, wait)
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	if _, err := wait(ctx, i); err != nil {
		return 0, err
	}
	var a answer
	err := json.Unmarshal(encodedAnswer, &a)
	return i * a.ID, err
}

var server = sync.OnceValue(func() *httptest.Server {
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(encodedAnswer) }))
	s.Client().Transport.(*http.Transport).MaxIdleConnsPerHost = 1000
	return s
})

// overHTTP asks a server in this process, whose time therefore counts on both sides.
func overHTTP(ctx context.Context, i int) (int, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, server().URL+"/"+strconv.Itoa(i), nil)
	must(err)
	resp, err := server().Client().Do(req)
	if err != nil {
		return 0, err
	}
	return decode(resp, i)
}

func decode(resp *http.Response, i int) (int, error) {
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	must(err)
	var a answer
	err = json.Unmarshal(text, &a)
	return i * a.ID, err
}

// The guards of a call, neither of which fires.
const (
	callTimeout = time.Minute
	attempts    = 3
)

// guardedByHand is Timeout and Retry, written plainly.
func guardedByHand(call job) job {
	attempt := func(ctx context.Context, i int) (int, error) {
		ctx, stop := context.WithTimeout(ctx, callTimeout)
		defer stop()
		return call(ctx, i)
	}
	return func(ctx context.Context, i int) (v int, err error) {
		for n := range attempts {
			if v, err = attempt(ctx, i); err == nil || ctx.Err() != nil || n == attempts-1 {
				break
			}
			select {
			case <-time.After(retryDelay << n):
			case <-ctx.Done():
			}
		}
		return v, err
	}
}

const retryDelay = time.Nanosecond // so that a retry's cost shows, and not its wait
