package taskhttp

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/cotask/cotask/task"
)

// maxErrorBody is enough for an API's explanation, and drains most for reuse of
// the connection.
const maxErrorBody = 4 << 10

// A StatusError is a response with a status of 400 or more.
type StatusError struct {
	Method, URL string // with any password masked
	StatusCode  int
	Header      http.Header
	Body        []byte // the first 4 KiB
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
// A 429 or a 5xx may be retried, after the delay in its Retry-After header if it
// has one. Any other 4xx is task.Permanent.
func CheckStatus(resp *http.Response) error {
	if resp.StatusCode < http.StatusBadRequest {
		return nil
	}
	defer resp.Body.Close()
	err := &StatusError{StatusCode: resp.StatusCode, Header: resp.Header}
	err.Body, _ = io.ReadAll(io.LimitReader(resp.Body, maxErrorBody)) // the status is the failure to report
	if req := resp.Request; req != nil {
		err.Method, err.URL = req.Method, req.URL.Redacted()
	}
	if resp.StatusCode < http.StatusInternalServerError && resp.StatusCode != http.StatusTooManyRequests {
		return task.Permanent(err)
	}
	if delay, ok := retryAfter(resp.Header); ok {
		return delayedError{err, delay}
	}
	return err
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
