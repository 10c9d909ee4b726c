package cancel_test

import (
	"context"
	"math/rand/v2"
	"runtime"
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

// stack derives a context for each letter: s is a std one, m is merged, and t is merged with a
// std token that never fires.
func stack(ctx context.Context, t *testing.T, layers string) context.Context {
	token, stop := context.WithCancel(context.Background())
	t.Cleanup(stop)
	for _, layer := range layers {
		switch layer {
		case 's':
			ctx, stop = context.WithCancel(ctx)
		case 'm':
			ctx, stop = cancel.Merge(ctx)
		case 't':
			ctx, stop = cancel.Merge(ctx, cancel.FromContext(token))
		}
		t.Cleanup(stop)
	}
	return ctx
}

func randomLayers(random *rand.Rand) string {
	layers := make([]byte, 1+random.IntN(80))
	for i := range layers {
		layers[i] = "ssmmt"[random.IntN(5)]
	}
	return string(layers)
}

func TestEveryDerivedContextHasEndedWhenCancelReturns(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		source, layers := cancel.NewSource(), randomLayers(random)
		root, release := cancel.Merge(context.Background(), source.Token())
		leaf := stack(root, t, layers)
		source.Cancel(nil)
		require.Error(t, leaf.Err(), layers)
		release()
	}
}

func TestAStdCancellationReachesAnyStackOfContexts(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
			root, stop := context.WithCancel(ctx)
			layers := randomLayers(random)
			leaf := stack(root, t, layers)
			go stop()
			leaf = stack(leaf, t, "m")
			require.Equal(t, context.Canceled, task.Send(leaf, make(chan int), 0), layers)
		})
	}
}

func TestASafePointUnderAStdChildSeesAStdCancellationAtOnce(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	_, err := task.NewVoid("timed", func(ctx context.Context) error {
		_, err := task.NewVoid("leaf", func(ctx context.Context) error { stop(); return safepoint.Check(ctx) }).Await(stack(ctx, t, "s"))
		return err
	}).Timeout(time.Hour).Await(ctx)
	assert.ErrorIs(t, err, context.Canceled)
}

func TestCancelWaitsForAContextBelowThatIsHalfWayThroughEnding(t *testing.T) {
	for range 10 {
		source := cancel.NewSource()
		middle, stop := cancel.Merge(context.Background(), source.Token())
		leaves := make([]context.Context, 5000)
		for i := range leaves {
			leaves[i], _ = cancel.Merge(middle) // they end with middle
		}
		go stop()
		for leaves[0].Err() == nil {
			runtime.Gosched()
		}
		source.Cancel(nil)
		require.Error(t, leaves[len(leaves)-1].Err())
	}
}

func TestErrDoesNotWaitForTheEndingThatCalledIt(t *testing.T) {
	for range 50 {
		root, stop := context.WithCancel(t.Context())
		top := stack(root, t, "m")
		ctx, release := cancel.Merge(stack(top, t, "s"), cancel.FromContext(stack(top, t, "m")))
		stack(ctx, t, strings.Repeat("t", 17))
		stop()
		require.Error(t, ctx.Err())
		release()
	}
}

func TestALaterTokenDoesNotHideAnEarlierDeadline(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		ctx, stop := context.WithTimeout(ctx, time.Second)
		defer stop()
		source := cancel.NewSource()
		merged, release := cancel.Merge(stack(ctx, t, "m"), source.Token())
		defer release()
		time.Sleep(time.Minute)
		source.Cancel(nil)
		assert.Equal(t, context.DeadlineExceeded, merged.Err())
	})
}

func TestATokenWithItsParentsDeadlineIsADeadlineToStdChildren(t *testing.T) {
	for range 100 {
		testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
			token, stopToken := context.WithTimeout(ctx, time.Second)
			defer stopToken()
			parent, stop := context.WithTimeout(ctx, time.Second)
			defer stop()
			merged, release := cancel.Merge(parent, cancel.FromContext(token))
			defer release()
			child := stack(merged, t, "s")
			<-child.Done()
			require.Equal(t, context.DeadlineExceeded, child.Err())
		})
	}
}

type budget struct {
	context.Context
	at time.Time
}

func (b budget) Deadline() (time.Time, bool) { return b.at, true }

func TestAForeignLayerIsNotSkippedForSharingItsDoneChannel(t *testing.T) {
	at := time.Now().Add(time.Hour)
	deadline, _ := stack(budget{stack(context.Background(), t, "m"), at}, t, "m").Deadline()
	assert.Equal(t, at, deadline)

	ended, stop := cancel.Merge(context.Background())
	stop()
	<-ended.Done()
	expired, stop := context.WithTimeout(context.WithoutCancel(ended), 0)
	defer stop()
	assert.Equal(t, context.DeadlineExceeded, stack(expired, t, "m").Err())
}

func TestOnceCancelHasReturnedASafePointFailsUnderAnyStackOfContexts(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for i := range 600 {
		layers := randomLayers(random)
		s := task.NewScope(t.Context(), nil)
		contexts := make(chan context.Context)
		member := task.NewVoid("member", func(ctx context.Context) error { contexts <- ctx; <-ctx.Done(); return ctx.Err() }).Start(s)
		token := <-contexts
		for range i % 5 { // a token that has a token of its own
			token, _ = cancel.Merge(context.Background(), cancel.FromContext(token))
		}
		merged, release := cancel.Merge(context.Background(), cancel.FromContext(token))
		leaf := stack(merged, t, layers)
		if i%2 == 0 {
			s.Cancel(nil)
		} else {
			member.Cancel(nil)
		}
		require.Error(t, safepoint.Check(leaf), layers)
		release()
		require.NoError(t, s.Wait(t.Context()))
	}
}

func TestASafePointSeesATokensDeadlineAsSoonAsTheTokenDoes(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		for range 300 {
			token, stop := context.WithTimeoutCause(ctx, time.Second, errCause)
			merged, release := cancel.Merge(ctx, cancel.FromContext(token))
			below := stack(merged, t, "s")
			<-token.Done()
			require.ErrorIs(t, safepoint.Check(below), errCause)
			require.Equal(t, context.DeadlineExceeded, below.Err())
			release()
			stop()
		}
	})
}

// A context of a fake clock has a deadline that the real clock knows nothing of.
func TestATokenCountsWhenItFiresWhateverItsDeadlineSays(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		for _, offset := range []time.Duration{-time.Hour, time.Hour} {
			token, fire := context.WithCancelCause(ctx)
			merged, release := cancel.Merge(ctx, cancel.FromContext(budget{token, time.Now().Add(offset)}))
			require.NoError(t, merged.Err())
			fire(errCause)
			assert.ErrorIs(t, cancel.Err(merged), errCause)
			release()
		}
	})
}

func TestATokenThatIsMergedJustAsItsDeadlinePassesGivesDeadlineExceeded(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		for range 300 {
			token, stop := context.WithTimeout(ctx, time.Second)
			time.Sleep(time.Second)
			merged, release := cancel.Merge(ctx, cancel.FromContext(token))
			<-merged.Done()
			require.Equal(t, context.DeadlineExceeded, merged.Err())
			release()
			stop()
		}
	})
}

func TestATokenWhoseTimerOvertakesTheParentsGivesDeadlineExceeded(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		const late = time.Millisecond
		parent, stopParent := context.WithTimeout(ctx, time.Second+late)
		defer stopParent()
		token, stopToken := context.WithTimeout(ctx, time.Second)
		defer stopToken()
		merged, release := cancel.Merge(budget{parent, time.Now().Add(time.Second - late)}, cancel.FromContext(token))
		defer release()
		<-merged.Done()
		assert.Equal(t, context.DeadlineExceeded, merged.Err())
	})
}
