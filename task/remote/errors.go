package remote

import "errors"

var (
	// ErrWorkerLost matches the error of a call whose worker and caller were out of touch for too long, or whose
	// worker had to stop before the body ended. The body may have taken effect, so the error is task.Permanent.
	// See [Idempotent] for the exception.
	ErrWorkerLost = errors.New("the worker was lost")

	// ErrUnknownName matches the error of a call of a name that no worker has served in the last day.
	ErrUnknownName = errors.New("no worker has ever served this name")

	// ErrTooLarge matches the error of an argument or result that is over the max_payload of the NATS server.
	ErrTooLarge = errors.New("too large")

	// ErrEncoding matches the error of an argument or result that could not be encoded or decoded, or that
	// has a field which the receiver's type lacks.
	ErrEncoding = errors.New("bad encoding")

	// ErrVersion matches the error of a call that came to a worker with another version of the protocol.
	// The body has not run.
	ErrVersion = errors.New("another version of the protocol")
)

// An Error is one that a body returned on a worker. It has that error's message, and matches
// those of this package, of package context and of [Errors] that it did.
type Error struct {
	Worker string // its host and process

	failure *failure
	matches []error
}
