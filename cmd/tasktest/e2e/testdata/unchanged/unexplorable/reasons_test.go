// Package unexplorable has tests that pass under go test, and that the command cannot explore.
package unexplorable

import (
	"expvar"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

var doubler = make(chan int)

func double(ch chan int) {
	for n := range ch {
		ch <- 2 * n
	}
}

var (
	refreshing sync.Mutex
	socket     net.PacketConn
)

func TestMain(m *testing.M) {
	go double(doubler)
	go func() {
		for range time.Tick(5 * time.Millisecond) {
			refreshing.Lock()
			time.Sleep(time.Millisecond)
			refreshing.Unlock()
		}
	}()
	socket, _ = net.ListenPacket("udp", "127.0.0.1:0")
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

func TestFilePipe(t *testing.T) {
	if err := os.Mkdir("pipe", 0o700); err == nil { // another worker may have it
		defer os.Remove("pipe")
	}
	r, w, _ := os.Pipe()
	defer r.Close()
	go w.Close()
	_, _ = io.ReadAll(r)
}

var registered bool

func TestRegisters(t *testing.T) {
	go func() {}()
	if registered {
		t.Error("it is registered twice")
	}
	registered = true
}

func TestNeedsAnEarlierTest(t *testing.T) {
	go func() {}()
	if !registered {
		t.Error("it is not registered")
	}
	registered = true
}

func TestSignal(t *testing.T) {
	ctx, stop := signal.NotifyContext(t.Context(), os.Interrupt)
	defer stop()
	self, _ := os.FindProcess(os.Getpid())
	if self.Signal(os.Interrupt) == nil {
		<-ctx.Done()
	}
}

func TestOneScheduleNeverStops(*testing.T) {
	ch := make(chan int, 1)
	go close(ch)
	select {
	case <-ch:
		for now := time.Now(); now == now.Round(0); { // only on fake time
		}
	default:
	}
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

func TestSocketOfTestMain(*testing.T) { _, _ = socket.WriteTo(nil, socket.LocalAddr()) }

func TestBubbleWaitsForAnOuterLock(t *testing.T) {
	var mu sync.Mutex
	mu.Lock()
	time.AfterFunc(time.Millisecond, mu.Unlock)
	synctest.Test(t, func(*testing.T) { mu.Lock() })
}

// A goroutine of TestMain takes its lock now and then.
func TestThatCanBeExplored(*testing.T) {
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() { refreshing.Lock(); refreshing.Unlock() })
	}
	wg.Wait()
}
