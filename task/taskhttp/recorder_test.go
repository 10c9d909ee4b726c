package taskhttp_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"mime/multipart"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task/taskhttp"
)

// start serves fn on loopback, through Handler.
func start(t *testing.T, http2 bool, fn http.HandlerFunc) (*httptest.Server, *testkit.Spans) {
	ctx, spans := testkit.RecordSpans(context.Background())
	server := httptest.NewUnstartedServer(taskhttp.Handler(fn))
	server.Config.BaseContext = func(net.Listener) context.Context { return ctx }
	server.EnableHTTP2 = http2
	if http2 {
		server.StartTLS()
	} else {
		server.Start()
	}
	t.Cleanup(server.Close)
	return server, spans
}

func TestFlushingAndDeadlinesWork(t *testing.T) {
	for _, http2 := range []bool{false, true} {
		received := make(chan struct{})
		server, _ := start(t, http2, func(w http.ResponseWriter, _ *http.Request) {
			controller := http.NewResponseController(w)
			assert.NoError(t, controller.SetWriteDeadline(time.Time{}))
			assert.NoError(t, controller.EnableFullDuplex())
			fmt.Fprint(w, "a")
			w.(http.Flusher).Flush()
			<-received
			fmt.Fprint(w, "b")
			assert.NoError(t, controller.Flush())
			<-received
		})
		resp, err := server.Client().Get(server.URL)
		require.NoError(t, err)
		for range 2 {
			_, err = io.ReadFull(resp.Body, make([]byte, 1))
			require.NoError(t, err)
			received <- struct{}{}
		}
		require.NoError(t, resp.Body.Close())
	}
}

func TestHijackingWorks(t *testing.T) {
	server, _ := start(t, false, func(w http.ResponseWriter, _ *http.Request) {
		conn, _, err := w.(http.Hijacker).Hijack()
		if assert.NoError(t, err) {
			defer conn.Close()
			fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n\r\nby hand")
		}
	})
	assert.Equal(t, "by hand", string(readAll(t)(server.Client().Get(server.URL))))
}

// An unwrapper is the writer of a middleware that leaves all else to http.ResponseController.
type unwrapper struct{ http.ResponseWriter }

func (u unwrapper) Unwrap() http.ResponseWriter { return u.ResponseWriter }

func TestAHijackIsNoticedBehindAWriterThatOnlyUnwraps(t *testing.T) {
	ctx, spans := testkit.RecordSpans(t.Context())
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	h := taskhttp.Handler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		conn, _, err := http.NewResponseController(w).Hijack()
		if assert.NoError(t, err) {
			defer conn.Close()
			fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n\r\nby hand")
		}
		hangUp()
	}))
	served := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer close(served)
		h.ServeHTTP(unwrapper{unwrapper{w}}, r.WithContext(ctx))
	}))
	defer server.Close()
	assert.Equal(t, "by hand", string(readAll(t)(server.Client().Get(server.URL))))
	<-served
	assert.Equal(t, "ok", onlySpan(t, spans).Attribute("task.outcome"))
}

func abilitiesOf(w http.ResponseWriter) (has [4]bool) {
	_, has[0] = w.(http.Flusher)
	_, has[1] = w.(http.Hijacker)
	_, has[2] = w.(http.Pusher)
	_, has[3] = w.(http.CloseNotifier) //nolint:staticcheck // deprecated, but handlers still ask for it
	return has
}

func TestAHandlerFindsJustTheInterfacesThatTheConnectionHas(t *testing.T) {
	compare := func(w http.ResponseWriter, r *http.Request) {
		taskhttp.Handler(http.HandlerFunc(func(wrapped http.ResponseWriter, _ *http.Request) {
			assert.Equal(t, abilitiesOf(w), abilitiesOf(wrapped), "%T", w)
		})).ServeHTTP(w, r)
	}
	type base = http.ResponseWriter
	for _, w := range []base{
		struct{ base }{},
		httptest.NewRecorder(),
		struct {
			base
			http.Hijacker
			http.Pusher
		}{},
	} {
		compare(w, httptest.NewRequest(http.MethodGet, "/", nil))
	}
	for _, http2 := range []bool{false, true} {
		server := httptest.NewUnstartedServer(http.HandlerFunc(compare))
		server.EnableHTTP2 = http2
		server.StartTLS()
		readAll(t)(server.Client().Get(server.URL))
		server.Close()
	}
}

func TestTheStatusIsTheOneThatTheClientGets(t *testing.T) {
	for name, first := range map[string]func(http.ResponseWriter){
		"nothing":        func(http.ResponseWriter) {},
		"early hints":    func(w http.ResponseWriter) { w.WriteHeader(http.StatusEarlyHints) },
		"a status":       func(w http.ResponseWriter) { w.WriteHeader(http.StatusCreated) },
		"an empty write": func(w http.ResponseWriter) { _, _ = w.Write(nil) },
		"a string":       func(w http.ResponseWriter) { _, _ = io.WriteString(w, "a") },
		"a flush":        func(w http.ResponseWriter) { w.(http.Flusher).Flush() },
		"a controller":   func(w http.ResponseWriter) { _ = http.NewResponseController(w).Flush() },
		"a copy":         func(w http.ResponseWriter) { _, _ = io.Copy(w, iotest.HalfReader(strings.NewReader("a"))) },
		"a failed copy":  func(w http.ResponseWriter) { _, _ = io.Copy(w, iotest.ErrReader(errors.New("boom"))) },
	} {
		t.Run(name, func(t *testing.T) {
			defer log.SetOutput(log.Writer())
			log.SetOutput(io.Discard) // of the superfluous WriteHeader
			for _, http2 := range []bool{false, true} {
				server, spans := start(t, http2, func(w http.ResponseWriter, _ *http.Request) { first(w); w.WriteHeader(http.StatusInternalServerError) })
				resp, err := server.Client().Get(server.URL)
				readAll(t)(resp, err)
				assert.EqualValues(t, resp.StatusCode, onlySpan(t, spans).Attribute("http.response.status_code"))
			}
		})
	}
}

// A sendfiler notes the reader that it is given. net/http uses sendfile only if that is a file.
type sendfiler struct {
	http.ResponseWriter
	src io.Reader
}

func (s *sendfiler) ReadFrom(src io.Reader) (int64, error) { s.src = src; return 0, nil }

func TestReadFromReachesTheConnection(t *testing.T) {
	w, src := new(sendfiler), io.LimitReader(os.Stdin, 0)
	taskhttp.Handler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.Copy(w, src) })).
		ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
	assert.Same(t, src, w.src)
}

func TestTheTemporaryFilesOfAFormAreRemoved(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	files := func() []os.DirEntry { entries, _ := os.ReadDir(dir); return entries }
	server, _ := start(t, false, func(_ http.ResponseWriter, r *http.Request) {
		assert.NoError(t, r.ParseMultipartForm(0))
		assert.Len(t, files(), 1)
	})
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	file, err := form.CreateFormFile("upload", "a.txt")
	require.NoError(t, err)
	fmt.Fprint(file, "contents")
	require.NoError(t, form.Close())

	readAll(t)(server.Client().Post(server.URL, form.FormDataContentType(), &body))
	server.Close()
	assert.Empty(t, files())
}

func TestAWriterThatIsKeptStaysWithItsOwnResponse(t *testing.T) {
	var kept []http.ResponseWriter
	keep := func(w http.ResponseWriter, _ *http.Request) { kept = append(kept, w) }
	first, second := serveOnce(t.Context(), keep), serveOnce(t.Context(), keep)
	fmt.Fprint(kept[0], "late")
	assert.Equal(t, "late", first.Body.String())
	assert.Empty(t, second.Body.String())
}
