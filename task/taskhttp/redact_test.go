package taskhttp_test

import (
	"context"
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task/taskhttp"
)

func TestNoSecretOfAURLReachesAnErrorASpanOrALog(t *testing.T) {
	failures := map[string]transportFunc{
		"a status": func(r *http.Request) (*http.Response, error) {
			return reply(r, http.StatusServiceUnavailable, nil), nil
		},
		"a network error":  func(*http.Request) (*http.Response, error) { return nil, errCause },
		"one with the URL": func(r *http.Request) (*http.Response, error) { return nil, fmt.Errorf("GET %s: %w", r.URL, errCause) },
		"one that quotes it": func(r *http.Request) (*http.Response, error) {
			return nil, fmt.Errorf("%q: %w", r.URL.RequestURI(), errCause)
		},
		"too many redirects": func(r *http.Request) (*http.Response, error) {
			return reply(r, http.StatusFound, http.Header{"Location": {r.URL.String()}}), nil
		},
		"a bad redirect": func(r *http.Request) (*http.Response, error) {
			return reply(r, http.StatusFound, http.Header{"Location": {"http://user:SECRET/x@api.test/"}}), nil
		},
	}
	for name, fail := range failures {
		for _, secret := range []string{"http://SECRET@api.test/blob", "http://user:SECRET@api.test/blob", "http://api.test/blob?sig=SECRET", "http://api.test/blob?SECRET#SECRET"} {
			for _, first := range []string{secret, "http://api.test/redirect"} {
				testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
					client := inMemory(func(r *http.Request) (*http.Response, error) {
						if r.URL.Path == "/redirect" {
							return reply(r, http.StatusFound, http.Header{"Location": {secret}}), nil
						}
						return fail(r)
					})
					logs := testkit.Logs(t)
					ctx, spans := testkit.RecordSpans(ctx)
					_, err := taskhttp.RequestOK("get", client, newRequest(ctx, t, http.MethodGet, first)).Retry(thrice).Detach(ctx).Await(ctx)

					span := spans.Ended()[0]
					for _, text := range []string{fmt.Sprintf("%+v", err), span.Description, fmt.Sprint(span.Events), logs.String()} {
						assert.NotContains(t, text, "SECRET", name)
					}
					assert.ErrorContains(t, err, `"http://api.test/blob"`, name)
				})
			}
		}
	}
}
