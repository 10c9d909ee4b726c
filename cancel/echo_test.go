package cancel_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/cotask/cotask/cancel"
)

func TestEchoMarksAnErrorOnlyOnceItsContextHasEnded(t *testing.T) {
	cause, closed := errors.New("shutting down"), &fs.PathError{Op: "read", Path: "pipe", Err: fs.ErrClosed}
	ctx, stop := context.WithCancelCause(t.Context())
	assert.Same(t, closed, cancel.Echo(ctx, closed))
	stop(cause)
	assert.NoError(t, cancel.Echo(ctx, nil))
	assert.False(t, cancel.Is(ctx, closed))

	marked := cancel.Echo(ctx, closed)
	assert.True(t, cancel.Is(ctx, fmt.Errorf("copy: %w", marked)))
	assert.EqualError(t, marked, "read pipe: file already closed (context canceled: shutting down)")
	assert.ErrorAs(t, marked, new(*fs.PathError))
	assert.ErrorIs(t, marked, context.Canceled)
	assert.ErrorIs(t, marked, cause)
	assert.Same(t, marked, cancel.Echo(ctx, marked))

	other, stopOther := context.WithCancel(t.Context())
	stopOther()
	assert.False(t, cancel.Is(other, marked), "it tells of another cancellation")
	assert.EqualError(t, cancel.Echo(other, closed), closed.Error())
}

func TestAConnectionsDeadlineIsAnEchoOnlyOfADeadline(t *testing.T) {
	expired, stop := context.WithDeadline(t.Context(), time.Now())
	defer stop()
	cancelled, stop := context.WithCancel(t.Context())
	stop()
	assert.True(t, cancel.Is(expired, os.ErrDeadlineExceeded))
	assert.False(t, cancel.Is(cancelled, os.ErrDeadlineExceeded))
}

type codedError struct{ error }

func (codedError) Code() uint32 { return 1 }

func TestErrTxDoneIsAnEchoOnlyOnceTheContextHasEnded(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	err := fmt.Errorf("commit: %w", sql.ErrTxDone)
	assert.False(t, cancel.Is(ctx, err))
	stop()
	assert.True(t, cancel.Is(ctx, err))
	assert.False(t, cancel.Is(ctx, sql.ErrNoRows))
	assert.False(t, cancel.Is(ctx, codedError{sql.ErrNoRows}), "only connect's codes are known")
}

// A batchError is a failure of its own, which may have causes.
type batchError struct {
	causes    []error
	cancelled bool
}

func (*batchError) Error() string          { return "the batch has failed" }
func (e *batchError) Unwrap() []error      { return e.causes }
func (e *batchError) Is(target error) bool { return e.cancelled && target == context.Canceled }

func TestAMultiErrorWithoutMembersIsAnEchoOnlyIfItSaysSo(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	stop()
	assert.False(t, cancel.Is(ctx, &batchError{}))
	assert.False(t, cancel.Is(ctx, &batchError{causes: []error{}}))
	assert.False(t, cancel.Is(ctx, &batchError{causes: []error{nil}}))
	assert.True(t, cancel.Is(ctx, &batchError{cancelled: true}))
}
