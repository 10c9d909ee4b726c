package stream_test

import (
	"context"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/failure/cancelerr"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task/stream"
)

func seconds(n int) time.Duration { return time.Duration(n) * time.Second }

func TestIdleTimeoutBoundsEachWaitForAValue(t *testing.T) {
	for name, c := range map[string]struct {
		gaps           []int
		first, between int
		got            int
		text           string
		after          int
	}{
		"in time":          {[]int{9, 2, 2, 2, 2}, 10, 3, 5, "", 17},
		"the first":        {[]int{11}, 10, 30, 0, `stream "s" timed out after waiting 10s for its first value`, 10},
		"a later one":      {[]int{9, 2, 4}, 10, 3, 2, `stream "s" timed out after waiting 3s for its next value`, 14},
		"no first limit":   {[]int{99, 2}, 0, 3, 2, "", 101},
		"no limit between": {[]int{1, 99}, 3, 0, 2, "", 100},
	} {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(t *testing.T, ctx context.Context) {
				start := time.Now()
				got, err := drain(ctx, t, paced("s", nil, c.gaps...).IdleTimeout(seconds(c.first), seconds(c.between)))
				assert.Len(t, got, c.got)
				assert.Equal(t, seconds(c.after), time.Since(start))
				if c.text == "" {
					require.NoError(t, err)
				} else {
					require.EqualError(t, err, c.text)
				}
			})
		})
	}
}

func TestTheTimeThatALoopSpendsOnAValueIsNotIdle(t *testing.T) {
	forEveryStage(t, func(t *testing.T, ctx context.Context, s stage) {
		in := s(paced("s", nil, 1, 1, 1).IdleTimeout(2*time.Second, 2*time.Second), ignore).IdleTimeout(2*time.Second, 2*time.Second)
		require.NoError(t, stream.ForEach(ctx, in, func(ctx context.Context, _ int) error { return anHour(ctx) }))
	})
}

func TestAnIdleTimeoutIsADeadlineButNoEcho(t *testing.T) {
	forEveryStage(t, func(t *testing.T, ctx context.Context, s stage) {
		ranOutOfTime := false
		stalled := stream.Generate("stalled", func(ctx context.Context, _ func(int) error) error {
			defer func() { ranOutOfTime = cancelerr.RanOutOfTime(ctx) }()
			return anHour(ctx)
		})
		err := loopError(ctx, s(stalled.IdleTimeout(time.Second, 0), ignore))
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.NotErrorIs(t, err, context.Canceled)
		assert.True(t, os.IsTimeout(err))
		assert.False(t, cancel.Is(testkit.Within(ctx, t, 0), err))
		assert.True(t, ranOutOfTime, "a breaker would not count it")
	})
}

func TestAStreamThatIsStoppingIsNotIdle(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		slowToUnwind := func() ints { return stalling(1, func() error { return nil }).IdleTimeout(0, time.Second/2) }
		require.NoError(t, loopError(ctx, slowToUnwind().Take(1)))
		require.NotErrorIs(t, loopError(testkit.CancelledAfter(ctx, t, time.Second/4, nil), slowToUnwind()), context.DeadlineExceeded)
	})
}

func TestAStreamThatHasTimedOutCannotWinARace(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		blocking := func(d time.Duration, value int) ints {
			return stream.FromSeq(func(yield func(int) bool) { time.Sleep(d); yield(value) })
		}
		var told []error
		late := blocking(6*time.Second, 1).IdleTimeout(5*time.Second, 0).OnDone(func(_ int, err error) { told = append(told, err) })
		got, err := stream.Collect(ctx, stream.First(late, blocking(7*time.Second, 2)))
		require.NoError(t, err)
		assert.Equal(t, []int{2}, got)
		require.Len(t, told, 1)
		assert.ErrorIs(t, told[0], context.Canceled)
	})
}
