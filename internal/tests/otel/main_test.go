// Package otel_test tests packages tracing and taskmetrics with the OpenTelemetry SDK. It is a module
// of its own so that the root module does not require the SDK.
package otel_test

import (
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }
