package safepoint_test

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/safepoint"
	"github.com/cotask/cotask/task"
)

var errCause = errors.New("the cause")

func TestCheckAsksTheContextThatWasPassed(t *testing.T) {
	outer, stop := context.WithCancelCause(t.Context())
	_, err := task.NewVoid("t", func(ctx context.Context) error {
		shorter, stopShorter := context.WithCancel(ctx)
		stopShorter()
		assert.Error(t, safepoint.Check(shorter))
		assert.NoError(t, safepoint.Check(ctx))
		stop(errCause)
		assert.NoError(t, safepoint.Check(context.WithoutCancel(ctx)))
		return safepoint.Check(ctx)
	}).Await(outer)
	assert.ErrorIs(t, err, errCause)
	assert.ErrorIs(t, err, context.Canceled)
}

func TestCheckDoesNotAllocate(t *testing.T) {
	check := func(ctx context.Context) error {
		assert.Zero(t, testing.AllocsPerRun(100, func() { _ = safepoint.Check(ctx) }))
		return nil
	}
	require.NoError(t, check(t.Context()))
	require.NoError(t, task.Join(t.Context(), task.NewVoid("t", check).Timeout(time.Hour)))
}

func TestReaderStopsACopyBetweenReads(t *testing.T) {
	ctx, stop := context.WithCancelCause(t.Context())
	source := strings.NewReader(strings.Repeat("x", 1<<20)) // has WriteTo
	n, err := io.Copy(writerFunc(func() { stop(errCause) }), safepoint.Reader(ctx, source))
	assert.ErrorIs(t, err, errCause)
	assert.EqualValues(t, source.Size()-int64(source.Len()), n, "a refused Read takes nothing")
	assert.Positive(t, source.Len())
}

type writerFunc func()

func (f writerFunc) Write(p []byte) (int, error) { f(); return len(p), nil }

func TestShieldEndsGraceAfterBothItsStartAndTheCancellation(t *testing.T) {
	for name, c := range map[string]struct{ cancelAt, shieldAt, want time.Duration }{
		"cancelled later":   {cancelAt: 10 * time.Second, shieldAt: time.Second, want: 13 * time.Second},
		"cancelled already": {cancelAt: time.Second, shieldAt: 10 * time.Second, want: 13 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
				start := time.Now()
				ctx, stop := context.WithTimeoutCause(context.WithValue(ctx, t, "kept"), c.cancelAt, errCause)
				defer stop()
				time.Sleep(c.shieldAt)
				shielded, lower := safepoint.Shield(ctx, 3*time.Second)
				defer lower()
				_, hasDeadline := shielded.Deadline()
				assert.False(t, hasDeadline)
				assert.Equal(t, "kept", shielded.Value(t))

				err := task.Sleep(shielded, time.Hour)
				assert.Equal(t, c.want, time.Since(start))
				assert.ErrorIs(t, err, context.Canceled)
				assert.ErrorIs(t, err, errCause)
				assert.ErrorContains(t, err, "3s of grace ran out")
				assert.False(t, cancel.Is(ctx, err), "running out of grace is a failure")
			})
		})
	}
}

func TestATimeoutInsideAShieldFiresAfterTheParentsDeadline(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		ctx, stop := context.WithTimeout(ctx, time.Second)
		defer stop()
		<-ctx.Done()
		shielded, lower := safepoint.Shield(ctx, time.Hour)
		defer lower()

		start := time.Now()
		_, err := task.NewVoid("inner", func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }).
			Timeout(2 * time.Second).Await(shielded)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		std, stopStd := context.WithTimeout(shielded, 2*time.Second)
		defer stopStd()
		<-std.Done()
		assert.Equal(t, 4*time.Second, time.Since(start))
	})
}

func TestLoweringAShieldCancelsIt(t *testing.T) {
	shielded, lower := safepoint.Shield(t.Context(), time.Hour)
	require.NoError(t, shielded.Err())
	lower()
	lower()
	assert.Same(t, context.Canceled, cancel.Err(shielded))
}
