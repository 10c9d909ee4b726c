package cancel

import (
	"context"

	"github.com/cotask/cotask/internal/failure/cancelerr"
)

// Err returns nil if ctx is not cancelled, and otherwise an error that matches
// both ctx.Err() and context.Cause(ctx).
func Err(ctx context.Context) error { return cancelerr.Err(ctx) }

// Is reports whether err is an echo: the cancellation of ctx, and no other failure.
//
// Nothing is an echo until ctx is cancelled, or the clock has reached its deadline.
// Then these are, however they are wrapped:
//
//   - ctx.Err() and the cause, since libraries return either;
//   - a gRPC or connect error with the code Canceled or DeadlineExceeded;
//   - PostgreSQL's SQLSTATE 57014, which lib/pq returns for a cancelled query;
//   - sql.ErrTxDone, since database/sql rolls back a transaction whose context has ended;
//   - the error of a command that SIGKILL, SIGTERM or SIGINT ended;
//   - after a deadline, os.ErrDeadlineExceeded, which a connection that shares it returns;
//   - an error that [Echo] has marked.
//
// Of joined errors, every one must qualify. An error that names another cause, such as
// a task's own timeout, does not.
func Is(ctx context.Context, err error) bool { return cancelerr.Is(ctx, err) }

// Echo marks err as the cancellation of ctx coming back, for a library that reports one
// in a way that [Is] does not know. If err is nil or ctx has not ended, it returns err.
//
// The result wraps err, so errors.As finds its type, and also matches [Err] of ctx.
func Echo(ctx context.Context, err error) error { return cancelerr.Echo(ctx, err) }
