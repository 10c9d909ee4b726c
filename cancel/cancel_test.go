package cancel_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/multierr"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/testkit"
)

var errCause = errors.New("the cause")

func TestOnlyOneCancelWins(t *testing.T) {
	source := cancel.NewSource()
	require.NoError(t, source.Token().Err())
	var wins atomic.Int32
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			if source.Cancel(errCause) {
				wins.Add(1)
			}
			assert.Error(t, source.Token().Err())
		})
	}
	callers.Wait()
	assert.EqualValues(t, 1, wins.Load())
	assert.ErrorIs(t, source.Token().Err(), errCause)
	assert.ErrorIs(t, source.Token().Err(), context.Canceled)
	<-source.Token().Done()
}

func TestANilCauseIsCanceled(t *testing.T) {
	source := cancel.NewSource()
	source.Cancel(nil)
	assert.Same(t, context.Canceled, source.Token().Err())
}

func TestTheZeroTokenNeverFires(t *testing.T) {
	var token cancel.Token
	assert.Nil(t, token.Done())
	assert.NoError(t, token.Err())
	assert.True(t, token.OnCancel(func(error) { t.Error("fired") })())

	merged, release := cancel.Merge(t.Context(), token)
	assert.NoError(t, merged.Err())
	release()
	assert.Same(t, context.Canceled, merged.Err())
}

func TestOnCancelRunsUnlessStopped(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, _ context.Context) {
		source, got := cancel.NewSource(), make(chan error, 2)
		stopFirst := source.Token().OnCancel(func(err error) { got <- err })
		stopSecond := source.Token().OnCancel(func(err error) { got <- err })
		assert.True(t, stopFirst())
		source.Cancel(errCause)
		assert.ErrorIs(t, <-got, errCause)
		assert.False(t, stopSecond())
		synctest.Wait()
		assert.Empty(t, got)
	})
}

// The lazy context must give the same answers whenever Done is first called.
func TestMergeAgreesWithItsStdChildren(t *testing.T) {
	for _, input := range []string{"parent", "source", "context"} {
		for _, child := range []string{"before", "after"} {
			t.Run(input+" with a child made "+child, func(t *testing.T) {
				testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
					parent, cancelParent := context.WithCancelCause(ctx)
					defer cancelParent(nil)
					other, cancelOther := context.WithCancelCause(ctx)
					defer cancelOther(nil)
					source := cancel.NewSource()
					merged, release := cancel.Merge(parent, source.Token(), cancel.FromContext(other))
					defer release()

					var below context.Context
					derive := func() {
						var stop context.CancelFunc
						below, stop = context.WithCancel(context.WithValue(merged, t, 1))
						t.Cleanup(stop)
					}
					if child == "before" {
						derive()
					}
					switch input {
					case "parent":
						cancelParent(errCause)
					case "source":
						source.Cancel(errCause)
					case "context":
						cancelOther(errCause)
						require.Error(t, merged.Err(), "polled, so there is no need to wait")
					}
					if child == "after" {
						derive()
					}
					for _, ctx := range []context.Context{below, merged} {
						assert.Same(t, context.Canceled, ctx.Err())
						assert.ErrorIs(t, context.Cause(ctx), errCause)
						assert.True(t, cancel.Is(ctx, errCause))
						assert.True(t, cancel.Is(merged, cancel.Err(ctx)))
						<-ctx.Done()
					}
					release()
					source.Cancel(io.EOF)
					assert.ErrorIs(t, context.Cause(merged), errCause, "the cause is stable")
				})
			})
		}
	}
}

func TestMergeWakesAWaiterOnDone(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		other, stop := context.WithTimeoutCause(ctx, time.Second, errCause)
		defer stop()
		merged, release := cancel.Merge(ctx, cancel.FromContext(other))
		defer release()
		below, stopBelow := context.WithCancel(merged)
		defer stopBelow()

		deadline, _ := merged.Deadline()
		<-below.Done()
		assert.True(t, time.Now().Equal(deadline))
		assert.Equal(t, context.DeadlineExceeded, merged.Err())
		assert.ErrorIs(t, cancel.Err(merged), errCause)
		assert.True(t, cancel.Is(merged, below.Err()))
	})
}

func TestMergeCancelsNoInputAndStartsNoGoroutine(t *testing.T) {
	source := cancel.NewSource()
	before := runtime.NumGoroutine()
	merged, release := cancel.Merge(t.Context(), source.Token(), cancel.FromContext(t.Context()))
	_, stop := context.WithCancel(context.WithValue(merged, t, 1))
	assert.LessOrEqual(t, runtime.NumGoroutine(), before)
	stop()
	release()
	assert.NoError(t, source.Token().Err())
	assert.NoError(t, t.Context().Err())
}

func TestAReleasedMergeLeavesNothingInItsSource(t *testing.T) {
	source := cancel.NewSource()
	before := testkit.LiveHeap()
	for range 20_000 {
		merged, release := cancel.Merge(t.Context(), source.Token())
		merged.Done()
		release()
	}
	assert.Less(t, testkit.LiveHeap()-before, int64(200_000))
	runtime.KeepAlive(source)
}

func TestErrMatchesBothErrAndCause(t *testing.T) {
	assert.NoError(t, cancel.Err(t.Context()))
	ctx, stop := context.WithDeadlineCause(t.Context(), time.Time{}, errCause)
	defer stop()
	err := cancel.Err(ctx)
	assert.ErrorIs(t, err, errCause)
	assert.ErrorIs(t, err, context.DeadlineExceeded)
	assert.NotErrorIs(t, err, context.Canceled)
	assert.True(t, os.IsTimeout(err))
	assert.EqualError(t, err, "context deadline exceeded: the cause")
}

func TestAQuotedCauseIsCut(t *testing.T) {
	ctx, stop := context.WithCancelCause(t.Context())
	stop(errors.New("x" + strings.Repeat("é", 500)))
	assert.Equal(t, "context canceled: x"+strings.Repeat("é", 99)+"…", cancel.Err(ctx).Error())
}

type sliceError []string

func (sliceError) Error() string { return "not comparable" }

type likeCanceled struct{}

func (likeCanceled) Error() string        { return "operation was canceled" }
func (likeCanceled) Is(target error) bool { return target == context.Canceled }

func TestIsTellsAnEchoFromAFailure(t *testing.T) {
	ctx, stop := context.WithCancelCause(t.Context())
	assert.False(t, cancel.Is(ctx, context.Canceled), "ctx is not cancelled")
	stop(sliceError{"cause"})

	elsewhere := cancel.NewSource()
	elsewhere.Cancel(errCause)
	for name, c := range map[string]struct {
		err  error
		echo bool
	}{
		"nil":                {nil, false},
		"Err":                {ctx.Err(), true},
		"Cause":              {context.Cause(ctx), true},
		"both":               {cancel.Err(ctx), true},
		"wrapped":            {fmt.Errorf("query: %w", ctx.Err()), true},
		"by an Is method":    {&net.OpError{Op: "dial", Err: likeCanceled{}}, true},
		"joined echoes":      {errors.Join(ctx.Err(), fmt.Errorf("get: %w", context.Cause(ctx))), true},
		"a failure":          {io.EOF, false},
		"joined failure":     {errors.Join(ctx.Err(), io.EOF), false},
		"wrapped and joined": {fmt.Errorf("save: %w", multierr.Combine(ctx.Err(), io.EOF)), false},
		"the other kind":     {context.DeadlineExceeded, false},
		"another cause":      {elsewhere.Token().Err(), false},
	} {
		assert.Equal(t, c.echo, cancel.Is(ctx, c.err), name)
	}
}

func TestCancellationReachesADeepChainOfMerges(t *testing.T) {
	source := cancel.NewSource()
	ctx, release := cancel.Merge(t.Context(), source.Token())
	defer release()
	for range 100 {
		ctx, release = cancel.Merge(ctx)
		t.Cleanup(release)
	}
	require.NoError(t, ctx.Err())
	source.Cancel(errCause)
	assert.ErrorIs(t, cancel.Err(ctx), errCause)
}

func TestMisusePanicsNameTheCall(t *testing.T) {
	assert.PanicsWithValue(t, "cancel: Source.Cancel on a Source not made by NewSource", func() { new(cancel.Source).Cancel(nil) })
	assert.PanicsWithValue(t, "cancel: Token.OnCancel with a nil function", func() { cancel.Token{}.OnCancel(nil) })
}

func TestTheEarlierOfTwoUnobservedCancellationsIsTheCause(t *testing.T) {
	for _, sourceFirst := range []bool{true, false} {
		parent, stop := context.WithCancelCause(t.Context())
		source := cancel.NewSource()
		merged, release := cancel.Merge(parent, source.Token())
		if sourceFirst {
			source.Cancel(errCause)
		}
		stop(io.EOF)
		source.Cancel(errCause)
		assert.Equal(t, sourceFirst, errors.Is(context.Cause(merged), errCause))
		release()
	}
}
