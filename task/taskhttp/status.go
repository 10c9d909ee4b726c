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

// A StatusError describes a response with a status of 400 or higher. Use [errors.As] to get it from
// an error of [RequestOK] or [CheckStatus].
type StatusError struct {
	// Method and URL are those of the request. The URL has no user information, query or
	// fragment, because those often contain secrets.
	Method, URL string

	// StatusCode is the status of the response, such as 404.
	StatusCode int

	// Header has the headers of the response.
	Header http.Header

	// Body is the first 4 KiB of the response body, or as much of that as arrived within half a
	// second.
	Body []byte
}

// Error returns the method, the URL, the status code and the standard text for that code. The
// message includes neither the headers nor the body of the response.
func (e *StatusError) Error() string {
	return strings.TrimSpace(fmt.Sprintf("%s %q: %d %s", e.Method, e.URL, e.StatusCode, http.StatusText(e.StatusCode)))
}

// ErrorType returns the status code as a string. Spans and metrics use it for the error.type
// attribute, as OpenTelemetry's conventions recommend.
func (e *StatusError) ErrorType() string { return strconv.Itoa(e.StatusCode) }

// CheckStatus returns nil if the status of resp is below 400. Otherwise it reads the beginning of
// the response body, for at most half a second, closes the body, and returns an error that wraps a
// [*StatusError].
//
// The error tells Retry whether to send the request again:
//
//   - A status of 408, 421, 425 or 429, or a 503 with a Retry-After header, says that the request
//     had no effect, so any request may be retried. The exception is a request that is not
//     idempotent and was redirected with 301, 302 or 303, because the status then describes the GET
//     that followed.
//   - A 501, a 505 and any other 4xx are never retried.
//   - Any other 5xx may be retried only if the request is idempotent, as [Request] defines it.
//
// An error that must not be retried is marked with [task.Permanent]. For any other error, Retry
// waits at least as long as the Retry-After header asks.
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
