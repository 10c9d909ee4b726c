package trycontainer_test

import (
	"io"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/multierr"

	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/trycontainer"
)

func panicking(value any) trycontainer.Try[int] {
	return trycontainer.Catch(func() (int, error) { panic(value) })
}

func TestTheZeroTryIsEmpty(t *testing.T) {
	var empty trycontainer.Try[int]
	assert.Same(t, trycontainer.ErrEmpty, empty.Err())
	assert.Equal(t, 7, empty.ValueOr(7))
}

func TestGetReturnsWhatWasReturned(t *testing.T) {
	v, err := trycontainer.Of(3, io.EOF).Get()
	assert.Equal(t, 3, v)
	assert.Same(t, io.EOF, err)
	assert.Equal(t, 7, trycontainer.Of(3, io.EOF).ValueOr(7))
	assert.Equal(t, 0, trycontainer.Of(0, nil).ValueOr(7))
}

func TestCatchKeepsThePanicAndItsStack(t *testing.T) {
	var caught *trycontainer.PanicError
	require.ErrorAs(t, panicking(io.EOF).Err(), &caught)
	assert.Equal(t, io.EOF, caught.Value)
	assert.Contains(t, string(caught.Stack), "trycontainer_test.panicking")
	assert.NotErrorIs(t, caught, io.EOF, "a bug must not pass for an expected error")
	assert.Same(t, caught, panicking(caught).Err(), "wrapped once")
	assert.IsType(t, new(runtime.PanicNilError), testkit.PanicValue(panicking(nil)))
}

func TestPanicErrorShowsValueTasksAndStack(t *testing.T) {
	err := &trycontainer.PanicError{Value: "boom", Stack: []byte("the stack"), Tasks: []string{"child", "a\nparent"}}
	assert.EqualError(t, err, "panic: boom\n\tin task \"child\"\n\tin task \"a\\nparent\"\n\nthe stack")

	err.Tasks = make([]string, 1000)
	assert.Contains(t, err.Error(), "and 950 more tasks")
}

func TestValueOrRaisesAStoredPanicButNotAReturnedOne(t *testing.T) {
	stored := panicking("boom")
	assert.PanicsWithValue(t, stored.Err(), func() { stored.ValueOr(7) })
	assert.Equal(t, 7, trycontainer.Of(0, stored.Err()).ValueOr(7))
}

func TestGoexitPassesThroughCatchAndIsRaisedAsGoexit(t *testing.T) {
	exited := testkit.Ending(func() error {
		trycontainer.Catch(func() (int, error) { runtime.Goexit(); return 0, nil })
		return nil
	})
	require.Same(t, trycontainer.ErrGoexit, exited.Err())
	again := testkit.Ending(func() error { exited.ValueOr(struct{}{}); return nil })
	assert.Same(t, trycontainer.ErrGoexit, again.Err())
}

func TestCollectGivesEverySlotAndEveryError(t *testing.T) {
	values, err := trycontainer.Collect([]trycontainer.Try[int]{
		trycontainer.Of(1, nil), trycontainer.Of(0, io.EOF), trycontainer.Of(3, nil), {},
	})
	assert.Equal(t, []int{1, 0, 3, 0}, values)
	assert.Equal(t, []error{io.EOF, trycontainer.ErrEmpty}, multierr.Errors(err))
}

func TestCollectRaisesTheFirstPanicAndLogsTheRest(t *testing.T) {
	logs := testkit.Logs(t)
	tries := []trycontainer.Try[int]{trycontainer.Of(0, io.EOF), panicking("first"), panicking("second")}
	assert.PanicsWithValue(t, tries[1].Err(), func() { _, _ = trycontainer.Collect(tries) })
	assert.Contains(t, logs.String(), "EOF")
	assert.Contains(t, logs.String(), "panic: second")
	assert.NotContains(t, logs.String(), "panic: first")
}

func TestWithValueKeepsHowTheFunctionEnded(t *testing.T) {
	assert.Equal(t, trycontainer.Of("v", io.EOF), trycontainer.WithValue(trycontainer.Of(1, io.EOF), "v"))
	assert.True(t, trycontainer.WithValue(trycontainer.Catch(func() (int, error) { panic("boom") }), "v").Panicked())
}
