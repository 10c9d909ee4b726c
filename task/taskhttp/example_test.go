package taskhttp_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/taskhttp"
)

// This example downloads a file from whichever of two mirrors answers. The first mirror never does,
// so Hedge asks the second after 10 ms.
func Example() {
	stalled := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	defer stalled.Close()
	healthy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "the file") }))
	defer healthy.Close()

	var mirrors []*task.Task[*http.Response]
	for _, url := range []string{stalled.URL, healthy.URL} {
		req, err := http.NewRequest(http.MethodGet, url, nil)
		if err != nil {
			log.Print(err)
			return
		}
		mirrors = append(mirrors, taskhttp.RequestOK("download", nil, req))
	}
	resp, err := task.Hedge(context.Background(), 10*time.Millisecond, mirrors...)
	if err != nil {
		log.Print(err)
		return
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body) // the race is over, and the body still works
	fmt.Println(string(data), err)
	// Output: the file <nil>
}

// Request succeeds with any response, so the caller looks at the status.
func ExampleRequest() {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()

	req, err := http.NewRequest(http.MethodGet, server.URL+"/users/7", nil)
	if err != nil {
		log.Print(err)
		return
	}
	resp, err := taskhttp.Request("get user", server.Client(), req).
		Timeout(10 * time.Second).
		Await(context.Background())
	if err != nil {
		log.Print(err)
		return
	}
	defer resp.Body.Close()
	fmt.Println(resp.Status)
	// Output: 404 Not Found
}

// RequestOK turns the 502 into an error, so Retry sends the request again.
func ExampleRequestOK() {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if requests.Add(1) == 1 {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		fmt.Fprint(w, "Ada")
	}))
	defer server.Close()

	req, err := http.NewRequest(http.MethodGet, server.URL+"/users/7", nil)
	if err != nil {
		log.Print(err)
		return
	}
	resp, err := taskhttp.RequestOK("get user", server.Client(), req).
		Timeout(10 * time.Second). // for each attempt
		Retry(task.RetryPolicy{MaxAttempts: 3, InitialDelay: time.Millisecond}).
		Await(context.Background())
	if err != nil {
		log.Print(err)
		return
	}
	defer resp.Body.Close()

	name, err := io.ReadAll(resp.Body)
	if err != nil {
		log.Print(err)
		return
	}
	fmt.Printf("got %s after %d requests\n", name, requests.Load())
	// Output: got Ada after 2 requests
}

// A POST that failed with a 500 may have taken effect. Retry sends it again only if it has an
// Idempotency-Key header.
func ExampleRequestOK_idempotencyKey() {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		w.WriteHeader(http.StatusInternalServerError)
	}))
	defer server.Close()

	for _, key := range []string{"", "order-42"} {
		req, err := http.NewRequest(http.MethodPost, server.URL+"/orders", strings.NewReader("one book"))
		if err != nil {
			log.Print(err)
			return
		}
		if key != "" {
			req.Header.Set("Idempotency-Key", key)
		}
		resp, err := taskhttp.RequestOK("place order", server.Client(), req).
			Retry(task.RetryPolicy{MaxAttempts: 3, InitialDelay: time.Millisecond}).
			Await(context.Background())
		if err == nil {
			_ = resp.Body.Close()
		}
		fmt.Printf("key %q: %d sent\n", key, requests.Swap(0))
	}
	// Output:
	// key "": 1 sent
	// key "order-42": 3 sent
}

// The error of RequestOK has the status and the beginning of the body, which often explains it.
func ExampleStatusError() {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "there is no user 7", http.StatusNotFound)
	}))
	defer server.Close()

	req, err := http.NewRequest(http.MethodGet, server.URL+"/users/7", nil)
	if err != nil {
		log.Print(err)
		return
	}
	resp, err := taskhttp.RequestOK("get user", server.Client(), req).Await(context.Background())
	if statusErr, ok := errors.AsType[*taskhttp.StatusError](err); ok {
		fmt.Printf("%d: %s", statusErr.StatusCode, statusErr.Body)
		return
	}
	if err != nil {
		log.Print(err)
		return
	}
	defer resp.Body.Close()
	// Output: 404: there is no user 7
}

// Each request runs as a task that is named after its route. The handler can register a cleanup,
// which runs when the request ends.
func ExampleHandler() {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /users/{id}", func(w http.ResponseWriter, r *http.Request) {
		ctx := r.Context()
		task.Defer(ctx, time.Second, func(context.Context) error {
			fmt.Println("cleaning up")
			return nil
		})
		fmt.Println("in task", task.Stack(ctx)[0].Name)
		w.WriteHeader(http.StatusNoContent)
	})
	handler := taskhttp.Handler(mux)

	handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/users/7", nil))
	// Output:
	// in task GET /users/{id}
	// cleaning up
}
