package correct

import (
	"bytes"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestPipes(t *testing.T) {
	r, w := io.Pipe()
	near, far := net.Pipe()
	assert.NoError(t, far.SetDeadline(time.Now().Add(time.Minute)))
	go func() { twice(func() { _, _ = w.Write([]byte("a")) }); _ = w.Close() }()
	go func() { _, _ = io.Copy(near, r); _ = near.Close() }()
	text, err := io.ReadAll(far)
	assert.NoError(t, err)
	assert.Equal(t, "aa", string(text))
}

type countingWriter struct {
	bytes.Buffer
	writes atomic.Int32
}

func (w *countingWriter) Write(p []byte) (int, error) { w.writes.Add(1); return w.Buffer.Write(p) }

func TestLog(t *testing.T) {
	w := new(countingWriter)
	logger := log.New(w, "", 0)
	twice(func() { logger.Print("line") })
	assert.Equal(t, "line\nline\n", w.String())
}

// A database is a driver, a connector and a connection, and counts what is going on in it.
type database struct{ busy atomic.Int32 }

func (d *database) Connect(context.Context) (driver.Conn, error) { return d, nil }
func (d *database) Driver() driver.Driver                        { return nil }
func (d *database) Prepare(string) (driver.Stmt, error)          { return nil, errors.ErrUnsupported }
func (d *database) Begin() (driver.Tx, error)                    { return nil, errors.ErrUnsupported }
func (d *database) Close() error                                 { return nil }

func (d *database) ExecContext(context.Context, string, []driver.NamedValue) (driver.Result, error) {
	defer d.busy.Add(-1)
	if d.busy.Add(1) > 1 {
		return nil, errors.New("the one connection is used twice")
	}
	return driver.ResultNoRows, nil
}

func TestDatabase(t *testing.T) {
	db := sql.OpenDB(new(database))
	defer db.Close()
	db.SetMaxOpenConns(1)
	twice(func() {
		_, err := db.ExecContext(t.Context(), "")
		assert.NoError(t, err)
	})
}

// A pipes is a listener that is dialled in memory.
type pipes struct {
	conns  chan net.Conn
	closed context.Context
	close  func()
}

func (l pipes) Addr() net.Addr { return new(net.UnixAddr) }
func (l pipes) Close() error   { l.close(); return nil }

func (l pipes) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed.Done():
		return nil, net.ErrClosed
	}
}

func TestHTTP(t *testing.T) {
	l := pipes{conns: make(chan net.Conn, 10)}
	l.closed, l.close = context.WithCancel(t.Context())
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.URL.Path) })}
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(l) })
	defer serving.Wait()
	defer server.Close()
	client := &http.Client{Transport: &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
		near, far := net.Pipe()
		l.conns <- far
		return near, nil
	}}}
	twice(func() {
		response, err := client.Get("http://pipe/path")
		if assert.NoError(t, err) {
			defer response.Body.Close()
			body, _ := io.ReadAll(response.Body)
			assert.Equal(t, "/path", string(body))
		}
	})
}

func TestGoroutinesAreLeftBehind(*testing.T) {
	go func() { select {} }()
	go func() {
		for range time.Tick(time.Second) {
		}
	}()
}
