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

// A Definition is a named function, from an argument of type A to a result of type R, that one
// process can call in another. Callers and workers each make the same Definition with [Define].
type Definition[A, R any] struct{ definition }

// A Servable is a [*Definition] with any argument and result types. It lets [Cluster.Serve] and
// [Cluster.Worker] accept definitions of different types in one call.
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

// Define gives body a name by which other processes can call it. Define runs nothing. Pass the
// Definition to [Cluster.Serve] in a worker, and use [Definition.Task] in a caller.
//
// The name is also the name of the call's tasks, in traces and metrics. Define panics if body is
// nil, or if name is not 1 to 64 bytes of valid UTF-8.
//
// The argument and the result travel as JSON. Define panics if JSON would lose some of either type,
// such as an unexported field or the dynamic type of an interface value. Tag such a field
// `json:"-"`, or choose another [Codec].
//
// If a process receives a value with a field that its own type lacks, the call fails with
// [ErrEncoding]. Use [AllowUnknownFields] to ignore such fields instead.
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

// Task returns a task that calls the definition's body with argument, on one of the workers of c.
// As with any task, nothing happens until you await or start it. If the call fails, the task's
// value is the zero value, even if the body returned another value with its error. Task panics if c
// is nil.
//
// If the task is cancelled before a worker has taken the call, the call is removed from the queue
// without running, and its error matches [task.ErrNotStarted]. If the task is cancelled later, the
// worker cancels the body's context, and the task waits until the body has returned or the worker
// is lost. An [Idempotent] call does not wait past its deadline for a worker that has stopped
// answering.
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

// An Option configures a [Definition]. Pass it to [Define].
type Option func(*definition)

// Limit sets how many calls of the definition each worker runs at once. The default is 16. A
// negative n, such as [task.NoLimit], means no limit. Limit panics if n is 0.
//
// A body may make remote calls of its own. So that such nested calls cannot deadlock, a body does
// not count against the limit while it has a remote call in progress, whether directly or in a
// combinator or scope of its own. The body counts again afterwards, even if the worker is then over
// its limit. A body that leaves a call behind, as with [task.Task.Detach] or [task.Task.Abandon],
// counts as usual.
//
// A worker that stays full also runs the calls that its own bodies have made, above the limit and
// one at a time. See
// https://github.com/cotask/cotask/blob/main/docs/remote.md#bodies-that-make-remote-calls.
func Limit(n int) Option {
	if n == 0 {
		panic("remote: Limit of 0")
	}
	return func(d *definition) { d.limit = n }
}

// Idempotent declares that the body is safe to run more than once for one call, even at the same
// time on two workers. If the worker of such a call is lost, the call goes to another worker
// instead of failing with [ErrWorkerLost]. The body runs at most three times for one call.
//
// An idempotent call also does not wait for a silent worker once its deadline has passed. The call
// returns the timeout, so that [task.Task.Retry] can make another attempt without waiting for the
// lease.
func Idempotent() Option { return func(d *definition) { d.runs = idempotentRuns } }

// Errors lists sentinel errors that [errors.Is] should still find after an error has crossed from
// one process to another. It applies to the error that a body returns, and to the cause with which
// a caller cancels a body. The caller and the worker must both list a sentinel.
//
// You need not list [context.Canceled], [context.DeadlineExceeded] or the errors of this package.
//
// Sentinels are identified by their messages. [Define] panics if two different sentinels have the
// same message, or if a sentinel is nil.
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

// AllowUnknownFields makes this process ignore JSON fields that its own types lack, in the
// arguments and results that it receives for the definition. Without this option such a call fails
// with [ErrEncoding], because the unknown field could be one that is not safe to ignore, such as
// DryRun.
//
// [Define] panics if it is given both AllowUnknownFields and a [Codec].
//
// For how to change a type while old and new processes run side by side, see
// https://github.com/cotask/cotask/blob/main/docs/remote.md#changing-a-type-during-a-rolling-deploy.
func AllowUnknownFields() Option { return func(d *definition) { d.isLenient = true } }

// Codec replaces JSON with another encoding, such as protobuf, for the definition's arguments and
// results. Callers and workers must use the same encoding. Both marshal and unmarshal receive a
// pointer to the argument or the result. If either function returns an error, the call fails with
// [ErrEncoding].
//
// With a Codec, [Define] does not check that the types can be encoded without loss. Codec panics if
// either function is nil.
func Codec(marshal func(any) ([]byte, error), unmarshal func([]byte, any) error) Option {
	if marshal == nil || unmarshal == nil {
		panic("remote: Codec with a nil function")
	}
	return func(d *definition) { d.marshal, d.unmarshal = marshal, unmarshal }
}
