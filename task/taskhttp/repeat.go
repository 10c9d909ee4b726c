package taskhttp

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"

	"github.com/cotask/cotask/internal/failure/errtree"
)

// isIdempotent is net/http's own rule for sending a request again. It is narrower than
// RFC 9110's, which trusts every PUT and DELETE.
func isIdempotent(req *http.Request) bool {
	switch req.Method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace:
		return true
	}
	_, keyed := req.Header["Idempotency-Key"] // even a nil one, which is not sent
	_, xKeyed := req.Header["X-Idempotency-Key"]
	return keyed || xKeyed
}

// mayRetry reports whether the request that failed with resp may be sent again.
func mayRetry(resp *http.Response) bool {
	switch code := resp.StatusCode; {
	case wasTurnedAway(resp):
		return true
	case !saysTryLater(resp) && (code < http.StatusInternalServerError || code == http.StatusNotImplemented || code == http.StatusHTTPVersionNotSupported):
		return false
	}
	first := resp.Request
	for first != nil && first.Response != nil {
		first = first.Response.Request
	}
	return resp.Request == nil || first != nil && isIdempotent(first)
}

// wasTurnedAway reports whether resp says that no server has acted on the request.
func wasTurnedAway(resp *http.Response) bool {
	for req := resp.Request; req != nil && req.Response != nil; req = req.Response.Request {
		// After any other redirect, the status is about the GET that followed.
		if code := req.Response.StatusCode; code != http.StatusTemporaryRedirect && code != http.StatusPermanentRedirect {
			return false
		}
	}
	return saysTryLater(resp)
}

func saysTryLater(resp *http.Response) bool {
	switch resp.StatusCode {
	case http.StatusRequestTimeout, http.StatusMisdirectedRequest, http.StatusTooEarly, http.StatusTooManyRequests:
		return true
	case http.StatusServiceUnavailable:
		// Proxies and http.TimeoutHandler also send this after the request has taken effect.
		_, invited := retryAfter(resp.Header)
		return invited
	}
	return false
}

// A reach is how far one attempt got. The error alone cannot tell: a timeout looks the
// same during the dial and after the last byte, and a dial may fail after a redirect.
type reach struct{ dialing, server atomic.Bool }

// watchReach returns a client and a context that record the reach of a request.
func watchReach(ctx context.Context, client *http.Client) (context.Context, *http.Client, *reach) {
	r, watched := new(reach), *client
	watched.CheckRedirect = func(req *http.Request, via []*http.Request) error {
		r.server.Store(true)
		if client.CheckRedirect != nil {
			return client.CheckRedirect(req, via)
		}
		if len(via) >= 10 { // the documented default
			return errors.New("stopped after 10 redirects")
		}
		return nil
	}
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn: func(string) { r.dialing.Store(true) },
		GotConn: func(httptrace.GotConnInfo) { r.server.Store(true) },
	}), &watched, r
}

// nowhere reports whether an attempt that failed with err never had a connection.
func (r *reach) nowhere(err error) bool {
	op, _ := errtree.Find[*net.OpError](err) // from a RoundTripper that does not trace
	return !r.server.Load() && (r.dialing.Load() || op != nil && op.Op == "dial")
}
