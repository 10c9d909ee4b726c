package remote

import "errors"

// A call can fail with these errors whatever its body does. They are always wrapped, so test for
// them with [errors.Is].
var (
	// ErrWorkerLost means that the caller and the worker were out of touch for too long, or that
	// the worker had to stop before the body finished. The body may have taken effect, so the
	// call's error is marked with [task.Permanent], and is not retried.
	//
	// An [Idempotent] call goes to another worker instead. Its error matches ErrWorkerLost only if
	// it has lost three workers, or if it ends before it can run again.
	ErrWorkerLost = errors.New("the worker was lost")

	// ErrUnknownName means that no worker has served the definition's name in the last day. A call
	// waits 2 seconds for a worker that may be starting before it fails with this error.
	ErrUnknownName = errors.New("no worker has ever served this name")

	// ErrTooLarge means that an encoded argument or result is larger than the max_payload of the
	// NATS server, which is 1 MiB by default. Store the data elsewhere and pass a reference to it.
	ErrTooLarge = errors.New("too large")

	// ErrEncoding means that an argument or result could not be encoded or decoded, or that it has
	// a field that the receiver's type lacks. If the error is about the result, the body has
	// already run.
	ErrEncoding = errors.New("bad encoding")

	// ErrVersion means that the call reached a worker that speaks another version of this package's
	// protocol. The body has not run.
	ErrVersion = errors.New("another version of the protocol")
)

// An Error stands for an error that a body returned in another process. It has the message of the
// original error, but not its type, so [errors.As] cannot find the original.
//
// [errors.Is] finds a sentinel in an Error if the original error matched that sentinel, and the
// sentinel is [context.Canceled], [context.DeadlineExceeded], an error of this package, or listed
// in [Errors]. If the original error was marked with [task.Permanent], the call's error is marked
// too.
//
// When a caller cancels a call, the body also receives the cause of the cancellation as an Error.
type Error struct {
	// Worker is the host name and process ID of the worker that ran the body, as in "host/1234".
	// It is empty if the Error is the cause of a body's cancellation.
	Worker string

	failure *failure
	matches []error
}
