// Package semconv has the names that cotask uses from OpenTelemetry's semantic conventions.
//
// OpenTelemetry's own package for this version of the conventions is only in recent releases, so
// importing it would force an upgrade on every user. A test compares these names with that package.
package semconv

import "go.opentelemetry.io/otel/attribute"

// SchemaURL names the version of the conventions.
const SchemaURL = "https://opentelemetry.io/schemas/1.45.0"

// ExceptionEventName is the name of the span event that records a panic.
const ExceptionEventName = "exception"

// Other is the value of an attribute, such as a method, that is not one of the known values.
const Other = "_OTHER"

// The keys of attributes.
const (
	ErrorTypeKey              = attribute.Key("error.type")
	ExceptionMessageKey       = attribute.Key("exception.message")
	ExceptionStacktraceKey    = attribute.Key("exception.stacktrace")
	ExceptionTypeKey          = attribute.Key("exception.type")
	HTTPRequestMethodKey      = attribute.Key("http.request.method")
	HTTPResponseStatusCodeKey = attribute.Key("http.response.status_code")
	HTTPRouteKey              = attribute.Key("http.route")
	RPCMethodKey              = attribute.Key("rpc.method")
	RPCStatusCodeKey          = attribute.Key("rpc.status_code")
	RPCSystemNameKey          = attribute.Key("rpc.system.name")
)
