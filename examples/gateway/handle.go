package main

import (
	"context"
	"errors"
	"log/slog"
	"net/http"

	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/taskhttp"
)

// errTruncated marks an error that came after the response had begun.
var errTruncated = errors.New("the response was cut short")

var errBadName = errors.New("nothing can have that name")

// handle turns the error of serve into a status. service.HTTP has made the request a task
// already, in the caller's trace, and its context ends when the client disconnects.
func handle(serve func(context.Context, http.ResponseWriter, *http.Request) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx := r.Context()
		switch err := serve(ctx, w, r); {
		case err == nil:
		case ctx.Err() != nil:
			panic(http.ErrAbortHandler) // a client that is still there must not see a success
		case errors.Is(err, errTruncated):
			slog.ErrorContext(ctx, "request failed", "route", r.Pattern, "error", err)
			panic(http.ErrAbortHandler) // a clean end would pass for the whole file
		case isNotFound(err) || errors.Is(err, errBadName):
			http.NotFound(w, r)
		case errors.Is(err, task.ErrScopeFull) || errors.Is(err, task.ErrScopeClosed):
			http.Error(w, "try again later", http.StatusServiceUnavailable)
		default:
			slog.ErrorContext(ctx, "request failed", "route", r.Pattern, "error", err)
			http.Error(w, "a backend failed", http.StatusBadGateway)
		}
	}
}

func isNotFound(err error) bool {
	status, ok := errors.AsType[*taskhttp.StatusError](err)
	return ok && status.StatusCode == http.StatusNotFound
}
