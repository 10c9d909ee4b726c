package taskgrpc

import (
	"strconv"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/metadata"

	"github.com/cotask/cotask/task"
)

const pushbackKey = "grpc-retry-pushback-ms"

// attemptError returns the error of an attempt, with what the server has said about another.
//
// As in gRPC's own retries, a pushback that is anything but one number from zero up means
// "do not retry".
func attemptError(err error, trailer metadata.MD) *statusError {
	e := &statusError{err: err, status: statusOf(err)}
	if pushback := trailer[pushbackKey]; len(pushback) > 0 {
		milliseconds, invalid := strconv.ParseUint(pushback[0], 10, 32)
		if invalid != nil || len(pushback) > 1 {
			e.err = task.Permanent(err)
		} else {
			e.invited, e.delay = true, time.Duration(milliseconds)*time.Millisecond
		}
		return e
	}
	for _, detail := range e.status.Details() {
		if info, ok := detail.(*errdetails.RetryInfo); ok {
			e.invited, e.delay = true, info.GetRetryDelay().AsDuration()
		}
	}
	return e
}
