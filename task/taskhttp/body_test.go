package taskhttp_test

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task/taskhttp"
)

type atEnd func()

func (f atEnd) Read([]byte) (int, error) { f(); return 0, io.EOF }

func TestTrailersThatAreSetDuringABodyArrive(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, serve func(http.HandlerFunc) *site) {
		s := serve(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Trailer", "Checked")
			_, _ = io.Copy(io.Discard, r.Body)
			_, _ = io.WriteString(w, "thanks")
			w.Header().Set("Checked", r.Trailer.Get("Checksum"))
		})
		trailer := http.Header{"Checksum": nil}
		req, err := http.NewRequest(http.MethodPut, s.URL, io.MultiReader(strings.NewReader("data"), atEnd(func() { trailer.Set("Checksum", "abc") })))
		require.NoError(t, err)
		req.Trailer = trailer
		resp, err := taskhttp.RequestOK("upload", s.client, req).Timeout(time.Hour).Await(t.Context())
		assert.Equal(t, "thanks", string(readAll(t)(resp, err)))
		assert.Equal(t, "abc", resp.Trailer.Get("Checked"))
	})
}

// silentUpgrade returns a client whose server switches protocols, and then neither reads nor writes.
func silentUpgrade(t *testing.T) *http.Client {
	return &http.Client{Transport: &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
		ours, theirs := net.Pipe()
		t.Cleanup(func() { _ = theirs.Close() })
		go func() {
			_, _ = http.ReadRequest(bufio.NewReader(theirs))
			_, _ = io.WriteString(theirs, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n")
		}()
		return ours, nil
	}}}
}

func TestAnUpgradedBodyEndsWithItsContext(t *testing.T) {
	for name, use := range map[string]func(io.ReadCloser) (int, error){
		"Read":  func(body io.ReadCloser) (int, error) { return body.Read(make([]byte, 1)) },
		"Write": func(body io.ReadCloser) (int, error) { return body.(io.Writer).Write([]byte("x")) },
	} {
		for timeout, want := range map[time.Duration]error{time.Second: context.DeadlineExceeded, time.Hour: context.Canceled} {
			testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
				ctx, stop := context.WithCancel(ctx)
				defer stop()
				start := time.Now()
				time.AfterFunc(time.Minute, stop)
				req, err := http.NewRequest(http.MethodGet, "http://api.test", nil)
				require.NoError(t, err)
				resp, err := taskhttp.Request("upgrade", silentUpgrade(t), req).Timeout(timeout).Await(ctx)
				require.NoError(t, err)

				_, err = use(resp.Body)
				assert.ErrorIs(t, err, want, name)
				assert.Equal(t, min(timeout, time.Minute), time.Since(start), name)
				assert.NoError(t, resp.Body.Close())
			})
		}
	}
}

func TestABodyThatCanBeWrittenToStaysSoWhateverTheStatus(t *testing.T) {
	tunnel, peer := net.Pipe()
	defer peer.Close()
	client := inMemory(func(*http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: http.StatusOK, Body: tunnel}, nil
	})
	resp, err := taskhttp.Request("tunnel", client, newRequest(t.Context(), t, http.MethodConnect, "http://proxy.test")).Await(t.Context())
	require.NoError(t, err)
	assert.Implements(t, (*io.Writer)(nil), resp.Body)
	assert.NoError(t, resp.Body.Close())
}
