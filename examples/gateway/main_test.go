package main

import (
	"bufio"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A process is a whole gateway that the test has started.
type process struct {
	cmd           *exec.Cmd
	log           *bufio.Scanner
	client        *http.Client
	url, debugURL string
}

func startGateway(t *testing.T, args ...string) *process {
	p := &process{client: &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}}
	p.cmd, p.log = spawn(t, "gateway", append(args, "-addr=127.0.0.1:0", "-debug=127.0.0.1:0", "-timeout=1h")...)
	_, p.debugURL, _ = strings.Cut(nextLine(t, p.log), "see=")
	_, page, _ := strings.Cut(nextLine(t, p.log), "try=")
	p.url = strings.TrimSuffix(page, "/page/ada")
	return p
}

func (p *process) status(t *testing.T, path string) int {
	status, _, err := fetch(t.Context(), p.client, p.url+path)
	require.NoError(t, err)
	return status
}

// wait returns the rest of the log, once the process has ended.
func (p *process) wait() (string, error) {
	var said strings.Builder
	for p.log.Scan() {
		said.WriteString(p.log.Text())
	}
	return said.String(), p.cmd.Wait()
}

func TestSIGTERMSaysHowManyJobsWereCutOff(t *testing.T) {
	for want, args := range map[string][]string{
		"accepted=3 written=3 failed=0 cut_off=0": {"-grace=1m"},
		"accepted=3 written=0 failed=0 cut_off=3": {"-grace=400ms", "-audit-latency=1h"},
	} {
		p := startGateway(t, args...)
		for range 3 {
			require.Equal(t, http.StatusOK, p.status(t, "/page/ada"))
		}
		require.NoError(t, p.cmd.Process.Signal(syscall.SIGTERM))
		said, err := p.wait()
		assert.Contains(t, said, want)
		assert.Equal(t, strings.HasSuffix(want, "=0"), err == nil, said)
	}
}

func TestTheProbeFailsWhileRequestsAreStillServed(t *testing.T) {
	p := startGateway(t, "-drain=1h", "-grace=2h")
	assert.Equal(t, http.StatusOK, p.status(t, "/ready"))
	require.NoError(t, p.cmd.Process.Signal(syscall.SIGTERM))
	for p.status(t, "/ready") != http.StatusServiceUnavailable {
		time.Sleep(time.Millisecond)
	}
	assert.Equal(t, http.StatusOK, p.status(t, "/page/ada"))
}

func TestTheStopCutsOffAnEndlessDownloadInTime(t *testing.T) {
	endless := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = w.Write(make([]byte, 1<<20))
		<-r.Context().Done()
	}))
	t.Cleanup(endless.Close)
	p := startGateway(t, "-backends="+endless.URL, "-drain=500ms", "-grace=3s", "-audit-latency=1h")
	resp, err := p.client.Get(p.url + "/download/file")
	require.NoError(t, err)
	defer resp.Body.Close()

	start := time.Now()
	require.NoError(t, p.cmd.Process.Signal(syscall.SIGTERM))
	_, err = io.Copy(io.Discard, resp.Body)
	assert.ErrorIs(t, err, io.ErrUnexpectedEOF)
	said, err := p.wait()
	assert.Error(t, err)
	assert.Contains(t, said, "cut_off=1")
	assert.Less(t, time.Since(start), 5*time.Second, "the grace, and a margin for a busy machine")
}

func TestTheDebugPageShowsRequestsButNotItsOwn(t *testing.T) {
	p := startGateway(t)
	require.Equal(t, http.StatusOK, p.status(t, "/page/ada"))
	_, page, err := fetch(t.Context(), p.client, p.debugURL)
	require.NoError(t, err)
	assert.Contains(t, string(page), "live tasks")

	_, snapshot, err := fetch(t.Context(), p.client, p.debugURL+"?format=json")
	require.NoError(t, err)
	assert.Contains(t, string(snapshot), "GET /page/{user}")
	assert.NotContains(t, string(snapshot), "GET /debug/tasks")
}

func TestTimesThatCannotWorkAreRefused(t *testing.T) {
	for _, c := range []config{{timeout: 0, grace: 1}, {timeout: 1, grace: 0}, {timeout: 1, drain: -1, grace: 1}, {timeout: 1, drain: 2, grace: 1}} {
		assert.ErrorContains(t, run(t.Context(), c), "must be")
	}
}
