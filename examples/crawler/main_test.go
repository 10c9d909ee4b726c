package main

import (
	"context"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task/stream"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestEachPageIsFetchedOnceAndRetriedUnderTheLimit(t *testing.T) {
	var requests atomic.Int64
	var inFlight testkit.Gauge
	site := newSite(50)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		inFlight.Enter()
		defer inFlight.Leave()
		site.ServeHTTP(w, r)
	}))
	defer server.Close()
	root, err := url.Parse(server.URL + "/page/0")
	require.NoError(t, err)

	pages, err := stream.Collect(t.Context(), crawl(server.Client(), root, 3))
	require.NoError(t, err)
	require.Len(t, pages, 51)
	for _, p := range pages {
		assert.Equal(t, p.url.Path == "/page/missing", p.err != nil, "%v: %v", p.url, p.err)
	}
	assert.EqualValues(t, 51+10, requests.Load(), "ten are retried, and the dead link is not")
	assert.LessOrEqual(t, inFlight.Peak(), 3)

	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	for _, err = range crawl(server.Client(), root, 3).All(ctx) {
		stop()
	}
	assert.ErrorIs(t, err, context.Canceled)
}

func TestLeavingTheLoopStopsTheCrawl(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(&out, 4, 1_000_000_000, 5))
	assert.Equal(t, 5, strings.Count(out.String(), "\n"))
	assert.True(t, strings.HasPrefix(out.String(), "/page/0 has 4 links\n"))
}
