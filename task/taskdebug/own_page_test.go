package taskdebug_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/cotask/cotask/task/taskdebug"
	"github.com/cotask/cotask/task/taskhttp"
)

func TestThePagesOwnRequestsAreNotOnIt(t *testing.T) {
	ctx, monitor := taskdebug.Watch(t.Context())
	mux := http.NewServeMux()
	mux.Handle("GET /debug", monitor)
	mux.HandleFunc("GET /orders", func(http.ResponseWriter, *http.Request) {})
	var page string
	for _, target := range []string{"/orders", "/debug?format=text", "/debug?format=text"} {
		w := httptest.NewRecorder()
		taskhttp.Handler(mux).ServeHTTP(w, httptest.NewRequestWithContext(ctx, http.MethodGet, target, nil))
		page = w.Body.String()
	}
	assert.Contains(t, page, "GET /orders")
	assert.NotContains(t, page, "GET /debug")
}
