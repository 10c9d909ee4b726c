package main

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/stream"
)

func TestADownloadIsHedgedPastAStalledMirror(t *testing.T) {
	var asked atomic.Int64
	r := newRig(t, t.Context(), config{hedgeDelay: 1}, intercept(&backends{blobSize: 4 << 20}, func(_ http.ResponseWriter, r *http.Request) bool {
		stall := asked.Add(1) == 1
		if stall {
			<-r.Context().Done()
		}
		return stall
	}))
	_, body, err := r.get(t.Context(), "/download/file")
	require.NoError(t, err)
	assert.Len(t, body, 4<<20)
}

func TestADownloadEndsWhenEveryMirrorStalls(t *testing.T) {
	for _, sent := range []int{0, 1 << 20} {
		r := newRig(t, t.Context(), config{timeout: 50 * time.Millisecond}, intercept(new(backends), func(w http.ResponseWriter, r *http.Request) bool {
			if r.Method == http.MethodGet {
				_, _ = w.Write(make([]byte, sent))
				<-r.Context().Done()
				panic(http.ErrAbortHandler)
			}
			return false
		}))
		status, _, err := r.get(t.Context(), "/download/file")
		assert.True(t, status == http.StatusBadGateway || errors.Is(err, io.ErrUnexpectedEOF), "%d, %v", status, err)
	}
}

func TestADownloadThatBreaksOffDoesNotLookComplete(t *testing.T) {
	r := newRig(t, t.Context(), config{}, intercept(new(backends), func(w http.ResponseWriter, r *http.Request) bool {
		if r.Method == http.MethodGet {
			_, _ = w.Write(make([]byte, 1<<20))
			panic(http.ErrAbortHandler)
		}
		return false
	}))
	_, _, err := r.get(t.Context(), "/download/file")
	assert.ErrorIs(t, err, io.ErrUnexpectedEOF)
}

type transportFunc func(*http.Request) (*http.Response, error)

func (f transportFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// withMirrors runs test on a fake clock, with a gateway whose mirrors answer as mirror does.
func withMirrors(t *testing.T, mirror transportFunc, test func(*testing.T, *gateway)) {
	synctest.Test(t, func(t *testing.T) {
		c := config{backendsURL: "http://mirrors.test", loyaltyAddr: "127.0.0.1:0", timeout: time.Second, hedgeDelay: time.Hour}
		g, err := newGateway(t.Context(), c, new(memoryStore))
		require.NoError(t, err)
		defer func() { assert.NoError(t, errors.Join(g.audit.close(t.Context()), g.closeClients(t.Context()))) }()
		g.client.Transport = mirror
		test(t, g)
	})
}

func respond(status int, body io.Reader) (*http.Response, error) {
	return &http.Response{StatusCode: status, Body: io.NopCloser(body)}, nil
}

func downloadFile(t *testing.T, g *gateway) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	g.routes().ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/download/file", nil))
	return w
}

// A slowReader waits before each Read, and fails once its context has ended, as a response body does.
type slowReader struct {
	ctx   context.Context
	delay time.Duration
	io.Reader
}

func (r slowReader) Read(p []byte) (int, error) {
	if err := task.Sleep(r.ctx, r.delay); err != nil {
		return 0, err
	}
	return r.Reader.Read(p)
}

func TestADownloadMayTakeLongerThanTheTimeout(t *testing.T) {
	withMirrors(t, func(r *http.Request) (*http.Response, error) {
		time.Sleep(900 * time.Millisecond)
		return respond(http.StatusOK, slowReader{r.Context(), 900 * time.Millisecond, iotest.OneByteReader(strings.NewReader("file"))})
	}, func(t *testing.T, g *gateway) {
		var got []byte
		require.NoError(t, stream.ForEach(t.Context(), g.download("file"), func(_ context.Context, chunk []byte) error {
			time.Sleep(time.Hour) // a slow client
			got = append(got, chunk...)
			return nil
		}))
		assert.Equal(t, "file", string(got))
	})
}

func TestAMirrorThatSendsOnlyItsHeaderIsGivenUp(t *testing.T) {
	withMirrors(t, func(r *http.Request) (*http.Response, error) {
		return respond(http.StatusOK, slowReader{r.Context(), time.Hour, strings.NewReader("file")})
	}, func(t *testing.T, g *gateway) {
		start := time.Now()
		assert.PanicsWithValue(t, http.ErrAbortHandler, func() { downloadFile(t, g) })
		assert.Equal(t, g.timeout, time.Since(start))
	})
}

func TestADownloadRetriesOrMovesOnWithoutWaitingForTheHedge(t *testing.T) {
	const silence = 0
	for name, c := range map[string]struct {
		answers       []int
		mirrors, want int
	}{
		"a good mirror":      {[]int{200}, 1, 200},
		"a busy mirror":      {[]int{503, 503, 200}, 1, 200},
		"a silent mirror":    {[]int{silence, 200}, 1, 200},
		"a dead mirror":      {[]int{503, silence, 503, 200}, 2, 200},
		"a mirror lacks it":  {[]int{404, 200}, 2, 200},
		"no mirror has it":   {[]int{404, 404, 404}, 3, 404},
		"all mirrors refuse": {[]int{403, 403, 403}, 3, 502},
	} {
		t.Run(name, func(t *testing.T) {
			answers, asked := c.answers, map[string]bool{}
			withMirrors(t, func(r *http.Request) (*http.Response, error) {
				status := answers[0]
				answers, asked[r.URL.Path] = answers[1:], true
				if status == silence {
					<-r.Context().Done()
					return nil, r.Context().Err()
				}
				return respond(status, http.NoBody)
			}, func(t *testing.T, g *gateway) {
				start := time.Now()
				assert.Equal(t, c.want, downloadFile(t, g).Code)
				assert.Less(t, time.Since(start), 2*g.timeout)
				assert.Empty(t, answers)
				assert.Len(t, asked, c.mirrors)
				assert.Equal(t, c.want == http.StatusOK, g.audit.accepted.Load() == 1, "even an empty file is audited")
			})
		})
	}
}

func TestADeadMirrorIsLeftAloneAndTheOthersAreNot(t *testing.T) {
	asked := 0
	withMirrors(t, func(r *http.Request) (*http.Response, error) {
		if r.URL.Path == "/mirror/7/file" {
			asked++
			return respond(http.StatusServiceUnavailable, http.NoBody)
		}
		return respond(http.StatusOK, strings.NewReader("file"))
	}, func(t *testing.T, g *gateway) {
		for range 50 * mirrors {
			require.Equal(t, "file", downloadFile(t, g).Body.String())
		}
		assert.Equal(t, 6, asked, "the breaker opens at the sixth failure")
	})
}

func TestMissingFilesOpenNoBreaker(t *testing.T) {
	withMirrors(t, func(*http.Request) (*http.Response, error) {
		return respond(http.StatusNotFound, http.NoBody)
	}, func(t *testing.T, g *gateway) {
		for range 10 * mirrors {
			require.Equal(t, http.StatusNotFound, downloadFile(t, g).Code)
		}
	})
}

func TestADownloadThatCannotBeAuditedIsRefused(t *testing.T) {
	withMirrors(t, func(*http.Request) (*http.Response, error) {
		return respond(http.StatusOK, strings.NewReader("file"))
	}, func(t *testing.T, g *gateway) {
		require.NoError(t, g.audit.close(t.Context()))
		assert.Equal(t, http.StatusServiceUnavailable, downloadFile(t, g).Code)
	})
}
