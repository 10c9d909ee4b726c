package remote

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"unicode/utf8"

	"go.opentelemetry.io/otel/trace"

	"github.com/cotask/cotask/internal/observe/callsite"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/task"
)

// A Definition is a function that workers serve and callers call. Both make it in the same way.
type Definition[A, R any] struct{ definition }

// Servable is a *Definition of any types.
type Servable interface{ untyped() *definition }

type definition struct {
	name      string
	limit     int
	runs      int // the most, of one call
	sentinels []error
	label     label // for metrics
	isLenient bool  // it accepts fields that it does not know
	marshal   func(any) ([]byte, error)
	unmarshal func([]byte, any) error
	body      func(ctx context.Context, argument []byte) (result []byte, err error)
	source    uintptr // the address of the user's function, which hooks see on both sides of a call
}

func (d *definition) untyped() *definition { return d }

const (
	defaultLimit   = 16
	idempotentRuns = 3
	longestName    = 64
)

// Define names a function for calls from other processes. The name is that of its tasks, and has 1 to 64 bytes.
//
// The argument and the result travel as JSON. Define panics if that would lose a part of either, as it
// would a field that is not exported or the type of what is in an interface. Tag such a field
// `json:"-"`, or choose a [Codec]. A value that has a field which the receiver's type lacks fails with
// [ErrEncoding], unless the receiver has [AllowUnknownFields].
func Define[A, R any](name string, body func(context.Context, A) (R, error), opts ...Option) *Definition[A, R] {
	if name == "" || len(name) > longestName || !utf8.ValidString(name) || body == nil {
		panic(fmt.Sprintf("remote: Define of %q needs a body, and a name of 1 to %d bytes of UTF-8", name, longestName))
	}
	d := &Definition[A, R]{definition{
		name: name, limit: defaultLimit, runs: 1, sentinels: slices.Clone(builtInSentinels), label: labelOf(name), source: callsite.Func(body),
	}}
	for _, opt := range opts {
		opt(&d.definition)
	}
	if d.marshal != nil && d.isLenient {
		panic(fmt.Sprintf("remote: Define of %q with AllowUnknownFields and a Codec, which decides that by itself", name))
	}
	if d.marshal == nil {
		d.marshal, d.unmarshal = marshalJSON, d.unmarshalJSON
		for _, t := range []reflect.Type{reflect.TypeFor[A](), reflect.TypeFor[R]()} {
			if part := lostInJSON(t, map[reflect.Type]bool{}); part != "" {
				panic(fmt.Sprintf("remote: Define of %q: JSON cannot carry %s; tag the field `json:\"-\"`, or choose a remote.Codec", name, part))
			}
		}
	}
	d.body = func(ctx context.Context, encoded []byte) ([]byte, error) {
		argument, err := decode[A](&d.definition, "argument", encoded)
		if err != nil {
			return nil, err
		}
		result, err := body(ctx, argument)
		if err != nil {
			return nil, err
		}
		return encode(&d.definition, "result", result)
	}
	return d
}

// Task returns a task that has a worker of c call the function with argument. It is lazy, as any
// task is. With an error its value is zero.
//
// Cancellation: a call that no worker has taken is withdrawn, and its error matches task.ErrNotStarted.
// Otherwise the body is cancelled, and the task waits until that has ended or its worker is lost.
// An [Idempotent] call does not wait past its deadline for a worker that has stopped answering.
func (d *Definition[A, R]) Task(c *Cluster, argument A) *task.Task[R] {
	if c == nil {
		panic(fmt.Sprintf("remote: Task of %q with a nil Cluster", d.name))
	}
	return newTask(&d.definition, trace.SpanKindClient, func(ctx context.Context) (zero R, err error) {
		encoded, err := c.caller.call(ctx, &d.definition, func() ([]byte, error) { return encode(&d.definition, "argument", argument) })
		if err != nil {
			return zero, err
		}
		return decode[R](&d.definition, "result", encoded)
	})
}

// newTask returns the task for one side of a call of d.
func newTask[T any](d *definition, side trace.SpanKind, body func(context.Context) (T, error)) *task.Task[T] {
	t := task.New(d.name, body).SpanKind(side)
	sched.TaskOf(t.Promise()).Code = d.source
	return t
}

// An Option configures a Definition.
type Option func(*definition)

// Limit lets each worker run at most n bodies at once. The default is 16. It panics unless n is at
// least 1, or task.NoLimit.
//
// A body does not count against the limit while it awaits a remote call, so that nested calls cannot use
// up the limit and hang. It counts again afterwards, even if the worker is then over the limit. A body that
// has left the call behind, with Detach or Abandon, counts as usual. A worker that stays full also runs calls
// which its own bodies have made above the limit, one at a time; see docs/remote.md.
func Limit(n int) Option {
	if n == 0 {
		panic("remote: Limit of 0")
	}
	return func(d *definition) { d.limit = n }
}

// Idempotent says that the body is safe to run again, even while an earlier run goes on. A call whose
// worker is lost then goes to another, and is run at most three times. If its deadline passes while its
// worker does not answer, the call times out then, so that Retry can make another attempt.
func Idempotent() Option { return func(d *definition) { d.runs = idempotentRuns } }

// Errors has errors.Is find these sentinels across the wire, in a body's error and in the cause of its
// cancellation. They are told apart by their messages, so Define panics if two have the same.
func Errors(sentinels ...error) Option {
	return func(d *definition) {
		for _, sentinel := range sentinels {
			if sentinel == nil || slices.ContainsFunc(d.sentinels, func(known error) bool { return known != sentinel && known.Error() == sentinel.Error() }) {
				panic(fmt.Sprintf("remote: Errors of %q: %v is nil, or has the message of another", d.name, sentinel))
			}
			d.sentinels = append(d.sentinels, sentinel)
		}
	}
}

// AllowUnknownFields has this process ignore the fields that its own types lack, in the arguments and results
// that it receives. Without it such a value fails with [ErrEncoding], because the field may be one that
// must not be ignored, such as DryRun. See docs/remote.md for how to change a type during a rolling deploy.
func AllowUnknownFields() Option { return func(d *definition) { d.isLenient = true } }

// Codec replaces JSON. Each function is given a pointer to an argument or a result.
func Codec(marshal func(any) ([]byte, error), unmarshal func([]byte, any) error) Option {
	if marshal == nil || unmarshal == nil {
		panic("remote: Codec with a nil function")
	}
	return func(d *definition) { d.marshal, d.unmarshal = marshal, unmarshal }
}
