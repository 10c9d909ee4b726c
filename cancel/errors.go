package cancel

import (
	"context"

	"github.com/cotask/cotask/internal/failure/cancelerr"
)

// Err returns nil if ctx has not been cancelled. Otherwise it returns an error that matches both
// ctx.Err() and context.Cause(ctx) under [errors.Is]. Test the result with errors.Is, not with ==.
func Err(ctx context.Context) error { return cancelerr.Err(ctx) }

// Is reports whether err is an echo of ctx: an error that only repeats the cancellation of ctx, and
// contains no other failure. Use Is to decide whether an error is worth reporting.
//
// Is returns false until ctx has ended, which means that ctx is cancelled or that the clock has
// reached its deadline. After that the following errors are echoes, however they are wrapped:
//
//   - ctx.Err() and context.Cause(ctx), since a library may return either;
//   - a gRPC or connect error with the code Canceled or DeadlineExceeded;
//   - PostgreSQL's SQLSTATE 57014, which lib/pq returns for a cancelled query;
//   - sql.ErrTxDone, since database/sql rolls back a transaction whose context has ended;
//   - on Unix, the error of a command that was ended by SIGKILL, SIGTERM or SIGINT;
//   - if ctx ended by its deadline, os.ErrDeadlineExceeded, which is the error of a connection
//     that was given the same deadline;
//   - an error that [Echo] has marked.
//
// If err joins several errors, as the result of [errors.Join] does, err is an echo only if every one
// of them is. An error that names a different cause of cancellation, such as a task's own timeout,
// is not an echo. Neither is nil.
func Is(ctx context.Context, err error) bool { return cancelerr.Is(ctx, err) }

// Echo marks err as an echo of ctx, so that [Is] and groups of tasks treat err as the cancellation
// of ctx and not as a failure. Use Echo for a library that reports a cancellation with an error that
// Is does not recognise, such as "use of closed network connection".
//
// If err is nil, or if ctx is not cancelled and has not reached its deadline, Echo returns err
// unchanged. So you can pass every error of a call through Echo. Otherwise the result wraps err, so
// that [errors.As] still finds the original type, and also matches ctx.Err() and
// context.Cause(ctx), as the result of [Err] does.
func Echo(ctx context.Context, err error) error { return cancelerr.Echo(ctx, err) }
