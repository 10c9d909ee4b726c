package taskhttp

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/cotask/cotask/task"
)

const (
	// maxErrorBody is enough for an API's explanation, and drains most for reuse of
	// the connection.
	maxErrorBody = 4 << 10

	// errorBodyWait is long enough for a packet to be sent again. The status is the
	// failure, and a body that stalls must not hold it up.
	errorBodyWait = 500 * time.Millisecond
)

// A StatusError is a response with a status of 400 or more.
type StatusError struct {
	Method, URL string // without user information, query or fragment
	StatusCode  int
	Header      http.Header
	Body        []byte // the first 4 KiB, or what came within half a second
}

// Error quotes nothing that the server wrote.
func (e *StatusError) Error() string {
	return strings.TrimSpace(fmt.Sprintf("%s %q: %d %s", e.Method, e.URL, e.StatusCode, http.StatusText(e.StatusCode)))
}

// ErrorType returns the status code, which OpenTelemetry's conventions ask for in
// the error.type attribute.
func (e *StatusError) ErrorType() string { return strconv.Itoa(e.StatusCode) }

// CheckStatus returns nil for a status below 400. Otherwise it closes the body and
// returns an error that holds a *StatusError.
//
// A 408, 421, 425 or 429 says that the request had no effect, and so does a 503 that has a
// Retry-After header. Those may be retried, after any delay that the header asks for. So may any
// other 5xx, except for 501 and 505, if the request is idempotent. The rest are task.Permanent.
func CheckStatus(resp *http.Response) error {
	if resp.StatusCode < http.StatusBadRequest {
		return nil
	}
	err := &StatusError{StatusCode: resp.StatusCode, Header: resp.Header, Body: readAndClose(resp.Body)}
	if req := resp.Request; req != nil {
		err.Method, err.URL = req.Method, redactURL(req.URL.String())
	}
	if !mayRetry(resp) {
		return task.Permanent(err)
	}
	if delay, ok := retryAfter(resp.Header); ok {
		return delayedError{err, delay}
	}
	return err
}

func readAndClose(body io.ReadCloser) []byte {
	if body == nil {
		return nil
	}
	closeOnce := sync.OnceFunc(func() { _ = body.Close() }) // which also ends a Read
	defer closeOnce()
	defer time.AfterFunc(errorBodyWait, closeOnce).Stop()
	data, _ := io.ReadAll(io.LimitReader(body, maxErrorBody)) // the status is the failure to report
	return data
}

// A delayedError is apart from StatusError because Retry heeds any error that has
// the method.
type delayedError struct {
	*StatusError
	delay time.Duration
}

func (e delayedError) RetryAfter() time.Duration { return e.delay }
func (e delayedError) Unwrap() error             { return e.StatusError }

// retryAfter reads a number of seconds or a date.
func retryAfter(header http.Header) (time.Duration, bool) {
	value := header.Get("Retry-After")

	// Too large a number gives the largest of 32 bits, which a Duration can hold.
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Duration(seconds) * time.Second, true
	}
	then, err := http.ParseTime(value)
	if err != nil {
		return 0, false
	}
	now, err := http.ParseTime(header.Get("Date")) // the server's clock may differ from ours
	if err != nil {
		now = time.Now()
	}
	return max(then.Sub(now), 0), true
}
