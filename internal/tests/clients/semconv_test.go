package clients_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"go.opentelemetry.io/otel/attribute"
	official "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/cotask/cotask/internal/failure/errtree"
	"github.com/cotask/cotask/internal/observe/semconv"
)

func TestOurSemanticConventionsAreOpenTelemetrys(t *testing.T) {
	assert.Equal(t, official.SchemaURL, semconv.SchemaURL)
	assert.Equal(t, official.ExceptionEventName, semconv.ExceptionEventName)
	assert.Equal(t, official.HTTPRequestMethodOther, semconv.HTTPRequestMethodKey.String(semconv.Other))
	for theirs, ours := range map[attribute.Key]attribute.Key{
		official.ErrorTypeKey:              semconv.ErrorTypeKey,
		official.ExceptionMessageKey:       semconv.ExceptionMessageKey,
		official.ExceptionStacktraceKey:    semconv.ExceptionStacktraceKey,
		official.ExceptionTypeKey:          semconv.ExceptionTypeKey,
		official.HTTPResponseStatusCodeKey: semconv.HTTPResponseStatusCodeKey,
		official.HTTPRouteKey:              semconv.HTTPRouteKey,
		official.RPCMethodKey:              semconv.RPCMethodKey,
		official.RPCStatusCodeKey:          semconv.RPCStatusCodeKey,
		official.RPCSystemNameKey:          semconv.RPCSystemNameKey,
	} {
		assert.Equal(t, theirs, ours)
	}
}

// A typedError names its own error.type.
type typedError string

func (typedError) Error() string       { return "typed" }
func (e typedError) ErrorType() string { return string(e) }

// An asError hides another from Unwrap, but not from errors.As.
type asError struct{ inner error }

func (asError) Error() string        { return "as" }
func (e asError) As(target any) bool { return errors.As(e.inner, target) }

func TestErrorTypesAreNamedAsOpenTelemetryNamesThem(t *testing.T) {
	plain := errors.New("plain")
	leaves := []error{nil, plain, context.DeadlineExceeded, syscall.ENOENT, &fs.PathError{Err: plain}, struct{ error }{plain}, typedError("quota"), typedError("")}
	wrappers := []func(error) error{
		func(err error) error { return err },
		func(err error) error { return fmt.Errorf("wrapped: %w", err) },
		func(err error) error { return fmt.Errorf("%w: %w", plain, err) },
		func(err error) error { return errors.Join(err) },
		func(err error) error { return errors.Join(plain, err) },
		func(err error) error { return &fs.PathError{Err: err} },
		func(err error) error { return asError{err} },
	}
	for _, leaf := range leaves {
		for _, inner := range wrappers {
			for _, outer := range wrappers {
				err := outer(inner(leaf))
				assert.Equal(t, official.ErrorType(err).Value.AsString(), errtree.Type(err), "%#v", err)
			}
		}
	}
}
