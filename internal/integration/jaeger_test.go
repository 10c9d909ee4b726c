// Package integration_test runs the gateway example against a real Jaeger.
package integration_test

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func freeAddress(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

// start runs a program until the test ends, and returns once it has logged ready.
func start(t *testing.T, ready string, env []string, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), program, args...) //nolint:gosec // built by this test
	cmd.Env = append(os.Environ(), env...)
	log, err := cmd.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	for lines := bufio.NewScanner(log); lines.Scan(); {
		if t.Log(lines.Text()); strings.Contains(lines.Text(), ready) {
			go func() { _, _ = io.Copy(io.Discard, log) }()
			return cmd
		}
	}
	require.FailNow(t, program+" ended before it was ready")
	return nil
}

func runGo(t *testing.T, args ...string) string {
	cmd := exec.CommandContext(t.Context(), "go", args...) //nolint:gosec // constants
	cmd.Stderr = t.Output()
	out, err := cmd.Output()
	require.NoError(t, err)
	return strings.TrimSpace(string(out))
}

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
	mux.HandleFunc("PUT /audit/", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("POST /metrics", func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		metrics <- body
	})
	return mux
}

func TestARetriedAndHedgedRequestInJaeger(t *testing.T) {
	gatewayProgram := filepath.Join(t.TempDir(), "gateway")
	runGo(t, "-C", "../../examples/gateway", "build", "-o", gatewayProgram, ".")
	jaegerProgram := runGo(t, "tool", "-n", "jaeger")

	query, otlp, metrics := freeAddress(t), freeAddress(t), make(chan []byte, 10)
	start(t, "Everything is ready", []string{"QUERY_HTTP=" + query, "OTLP_HTTP=" + otlp, "OTEL_TRACES_SAMPLER=always_off"},
		jaegerProgram, "--config", "jaeger.yaml")
	server := httptest.NewServer(backends(metrics))
	defer server.Close()
	addr := freeAddress(t)
	gateway := start(t, "listening",
		[]string{"OTEL_EXPORTER_OTLP_ENDPOINT=http://" + otlp, "OTEL_EXPORTER_OTLP_METRICS_ENDPOINT=" + server.URL + "/metrics"},
		gatewayProgram, "-addr", addr, "-debug", "127.0.0.1:0", "-backends", server.URL, "-hedge", "2s", "-timeout", "1m", "-grace", "1m")

	assert.Equal(t, "contents", string(get(t, "http://"+addr+"/download/file")))
	missing, err := http.Get("http://" + addr + "/page/nobody")
	require.NoError(t, err)
	require.NoError(t, missing.Body.Close())
	require.NoError(t, gateway.Process.Signal(os.Interrupt)) // it flushes as it stops
	require.NoError(t, gateway.Wait())

	spans := spansByName(t, query)
	require.Len(t, spans["serve download"], 1)
	request := spans["serve download"][0]
	assert.Empty(t, request.References)
	assert.Equal(t, "ok", request.Tags.byKey()["task.outcome"])

	require.Len(t, spans["ask mirror"], 2, "the third was never needed")
	mirrors := map[any]span{}
	for _, s := range spans["ask mirror"] {
		assert.Equal(t, []reference{request.as("CHILD_OF")}, s.References)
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
	require.Len(t, spans["PUT"], 1)
	assert.Equal(t, []reference{audit.as("CHILD_OF")}, spans["PUT"][0].References)

	require.Len(t, spans["serve page"], 1)
	assert.Subset(t, spans["serve page"][0].Tags.byKey(), map[string]any{"otel.status_code": "ERROR", "task.outcome": "error"})

	require.NotEmpty(t, metrics)
	assert.True(t, bytes.Contains(<-metrics, []byte("task.duration")))
}
