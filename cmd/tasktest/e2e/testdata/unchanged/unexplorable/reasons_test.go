// Package unexplorable has tests that pass under go test, and that the command cannot explore.
package unexplorable

import (
	"expvar"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"sync"
	"testing"
	"time"
)

var doubler = make(chan int)

func double(ch chan int) {
	for n := range ch {
		ch <- 2 * n
	}
}

func TestMain(m *testing.M) {
	go double(doubler)
	m.Run()
}

func TestSocket(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	if _, err := server.Client().Get(server.URL); err != nil {
		t.Error(err)
	}
}

// It leaves a line in a file each time that its child runs.
func TestChild(t *testing.T) {
	if err := exec.Command("sh", "-c", `echo ran >> "${CHILD_LOG:-/dev/null}"`).Run(); err != nil {
		t.Error(err)
	}
}

func TestGoroutineOfTestMain(t *testing.T) {
	doubler <- 1
	if <-doubler != 2 {
		t.Fail()
	}
}

var lazyDoubler = sync.OnceValue(func() chan int {
	ch := make(chan int)
	go double(ch)
	return ch
})

func TestGoroutineThatIsStartedOnce(t *testing.T) {
	lazyDoubler() <- 1
	if <-lazyDoubler() != 2 {
		t.Fail()
	}
}

func TestRegistration(*testing.T) {
	go func() {}()
	expvar.NewInt("requests")
}

func TestFilePipe(*testing.T) {
	r, w, _ := os.Pipe()
	defer r.Close()
	go w.Close()
	_, _ = io.ReadAll(r)
}

func TestSignals(t *testing.T) {
	_, stop := signal.NotifyContext(t.Context(), os.Interrupt)
	stop()
}

func TestAllocations(t *testing.T) {
	if testing.AllocsPerRun(1, func() {}) > 10 {
		t.Fail()
	}
}

func TestRealTime(t *testing.T) {
	time.Sleep(2 * time.Second)
	name := filepath.Join(t.TempDir(), "file")
	_ = os.WriteFile(name, nil, 0o600)
	if info, _ := os.Stat(name); time.Since(info.ModTime()) > 1900*time.Millisecond {
		t.Error("the file is older than it can be")
	}
}

func TestThatCanBeExplored(*testing.T) {
	done := make(chan struct{})
	go close(done)
	<-done
}
