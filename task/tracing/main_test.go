package tracing_test

import (
	"testing"

	"go.uber.org/goleak"
)

// The tests that read the spans need the OpenTelemetry SDK, and are in internal/tests/otel.
func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }
