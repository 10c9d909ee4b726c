package taskhttp

import (
	"bufio"
	"errors"
	"io"
	"net"
	"net/http"
	"sync/atomic"
)

// A recorder is a ResponseWriter that notes the status. A handler may keep it, so it is never reused.
type recorder struct {
	inner http.ResponseWriter
	sent  *atomic.Int64 // see status; a goroutine of the handler's may still be writing when that is called
}

// These stand in for a status.
const (
	unsent   = 0
	hijacked = -1
)

// status returns the final status that has been sent, or unsent or hijacked.
func (r *recorder) status() int { return int(r.sent.Load()) }

// note records status unless one has been sent already.
func (r *recorder) note(status int) { r.sent.CompareAndSwap(unsent, int64(status)) }

func (r *recorder) Header() http.Header { return r.inner.Header() }

// Unwrap is for http.ResponseController.
func (r *recorder) Unwrap() http.ResponseWriter { return r.inner }

func (r *recorder) WriteHeader(status int) {
	r.inner.WriteHeader(status)
	if status >= http.StatusOK || status == http.StatusSwitchingProtocols { // another status follows any other 1xx
		r.note(status)
	}
}

func (r *recorder) Write(p []byte) (int, error) {
	r.note(http.StatusOK)
	return r.wrote(r.inner.Write(p))
}

func (r *recorder) WriteString(s string) (int, error) {
	r.note(http.StatusOK)
	return r.wrote(io.WriteString(r.inner, s))
}

// wrote passes on the result of a write, and notes if an http.TimeoutHandler has answered in the handler's place.
func (r *recorder) wrote(n int, err error) (int, error) {
	if errors.Is(err, http.ErrHandlerTimeout) {
		r.sent.Store(http.StatusServiceUnavailable)
	}
	return n, err
}

// ReadFrom lets the inner writer use sendfile.
func (r *recorder) ReadFrom(src io.Reader) (n int64, err error) {
	if inner, ok := r.inner.(io.ReaderFrom); ok {
		n, err = inner.ReadFrom(src)
	} else {
		n, err = io.Copy(r.inner, src)
	}
	if n > 0 { // if src has failed at once, the handler can still send an error
		r.note(http.StatusOK)
	}
	return n, err
}

// FlushError is for http.ResponseController.
func (r *recorder) FlushError() error {
	err := http.NewResponseController(r.inner).Flush()
	if err == nil {
		r.note(http.StatusOK)
	}
	return err
}

// A flusher is the Flush method of a recorder whose inner writer has one.
type flusher struct{ r *recorder }

func (f flusher) Flush() {
	f.r.note(http.StatusOK)
	f.r.inner.(http.Flusher).Flush()
}

// A hijacker is the Hijack method of a recorder whose inner writer can be hijacked.
type hijacker struct{ r *recorder }

func (h hijacker) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffer, err := http.NewResponseController(h.r.inner).Hijack()
	if err == nil {
		h.r.note(hijacked)
	}
	return conn, buffer, err
}
