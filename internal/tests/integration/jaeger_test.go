// Package integration_test runs the gateway example against a real Jaeger and a real PostgreSQL.
package integration_test

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func get(t *testing.T, url string) []byte {
	resp, err := http.Get(url) //nolint:gosec // loopback
	require.NoError(t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, resp.StatusCode, "%s", body)
	return body
}

type (
	span struct {
		TraceID, SpanID, OperationName string
		References                     []reference
		Tags                           fields
		Logs                           []struct{ Fields fields }
	}
	reference struct{ RefType, TraceID, SpanID string }
	fields    []struct {
		Key   string
		Value any
	}
)

func (f fields) byKey() map[string]any {
	values := map[string]any{}
	for _, field := range f {
		values[field.Key] = field.Value
	}
	return values
}

func (s span) as(refType string) reference { return reference{refType, s.TraceID, s.SpanID} }

// spansByName returns all that Jaeger has of the gateway.
func spansByName(t *testing.T, query string) map[string][]span {
	var reply struct{ Data []struct{ Spans []span } }
	require.NoError(t, json.Unmarshal(get(t, "http://"+query+"/api/traces?service=gateway"), &reply))
	spans := map[string][]span{}
	for _, trace := range reply.Data {
		for _, s := range trace.Spans {
			spans[s.OperationName] = append(spans[s.OperationName], s)
		}
	}
	return spans
}

// backends has one mirror that stalls, and a second that fails once and then answers.
// It fails to find one user, and fails outright for another.
// It also takes the metrics, which Jaeger does not.
func backends(metrics chan<- []byte) http.Handler {
	var asked atomic.Int32
	mux := http.NewServeMux()
	mux.HandleFunc("GET /mirror/", func(w http.ResponseWriter, r *http.Request) {
		switch asked.Add(1) {
		case 1:
			<-r.Context().Done()
		case 2:
			w.WriteHeader(http.StatusServiceUnavailable)
		default:
			_, _ = io.WriteString(w, "contents")
		}
	})
	mux.HandleFunc("GET /user/nobody", http.NotFound)
	mux.HandleFunc("GET /user/broken", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNotImplemented) })
	mux.HandleFunc("GET /orders/", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "[]") })
	mux.HandleFunc("POST /metrics", func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		metrics <- body
	})
	return mux
}

func TestARetriedAndHedgedRequestInJaeger(t *testing.T) {
	gatewayProgram, jaegerProgram := buildGateway(t), runGo(t, "tool", "-n", "jaeger")

	query, otlp, metrics := freeAddress(t), freeAddress(t), make(chan []byte, 10)
	start(t, "Everything is ready", []string{"QUERY_HTTP=" + query, "OTLP_HTTP=" + otlp, "OTEL_TRACES_SAMPLER=always_off"},
		jaegerProgram, "--config", "jaeger.yaml")
	server := httptest.NewServer(backends(metrics))
	defer server.Close()
	addr, debug := freeAddress(t), freeAddress(t)
	gateway := start(t, "listening",
		[]string{"DATABASE_URL=", "OTEL_EXPORTER_OTLP_ENDPOINT=http://" + otlp, "OTEL_EXPORTER_OTLP_METRICS_ENDPOINT=" + server.URL + "/metrics"},
		gatewayProgram, "-addr", addr, "-debug", debug, "-backends", server.URL, "-hedge", "2s", "-timeout", "1m", "-grace", "1m")

	assert.Equal(t, "contents", string(get(t, "http://"+addr+"/download/file")))
	for _, user := range []string{"nobody", "broken"} {
		resp, err := http.Get("http://" + addr + "/page/" + user)
		require.NoError(t, err)
		require.NoError(t, resp.Body.Close())
	}
	get(t, "http://"+debug+"/debug/tasks")
	gateway.stop(t, os.Interrupt) // it flushes as it stops

	spans := spansByName(t, query)
	require.Len(t, spans["GET /download/{name}"], 1)
	request := spans["GET /download/{name}"][0]
	assert.Empty(t, request.References)
	assert.Equal(t, "ok", request.Tags.byKey()["task.outcome"])

	require.Len(t, spans["download"], 1)
	download := spans["download"][0]
	assert.Equal(t, []reference{request.as("CHILD_OF")}, download.References)

	require.Len(t, spans["ask mirror"], 2, "the third was never needed")
	mirrors := map[any]span{}
	for _, s := range spans["ask mirror"] {
		assert.Equal(t, []reference{download.as("CHILD_OF")}, s.References)
		assert.NotContains(t, s.Tags.byKey(), "error", "a loser is no failure")
		mirrors[s.Tags.byKey()["task.outcome"]] = s
	}
	require.Contains(t, mirrors, "canceled")
	assert.Empty(t, mirrors["canceled"].Logs)
	require.Len(t, mirrors["ok"].Logs, 1)
	assert.Subset(t, mirrors["ok"].Logs[0].Fields.byKey(),
		map[string]any{"event": "task.attempt.failed", "task.attempt.number": 1.0, "error.type": "503"})

	require.Len(t, spans["audit"], 1)
	audit := spans["audit"][0]
	assert.NotEqual(t, request.TraceID, audit.TraceID)
	assert.Equal(t, []reference{request.as("FOLLOWS_FROM")}, audit.References)

	require.Len(t, spans["GET /page/{user}"], 2)
	pages := map[any]map[string]any{}
	for _, s := range spans["GET /page/{user}"] {
		pages[s.Tags.byKey()["http.response.status_code"]] = s.Tags.byKey()
	}
	assert.Subset(t, pages[404.0], map[string]any{"span.kind": "server", "task.outcome": "ok"})
	assert.Subset(t, pages[502.0], map[string]any{"otel.status_code": "ERROR", "task.outcome": "error"})
	assert.NotContains(t, spans, "GET /debug/tasks")

	require.NotEmpty(t, metrics)
	assert.True(t, bytes.Contains(<-metrics, []byte("task.duration")))
}
