package taskhttp_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/taskhttp"
)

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
