package promise_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cotask/cotask/promise"
	"github.com/cotask/cotask/task"
)

// A Promise turns a callback into something to await.
func Example() {
	lookUp := func(_ string, callback func(addr string)) { go callback("192.0.2.1") }

	addr := promise.New[string]()
	lookUp("example.test", func(a string) { addr.Resolve(a) })
	fmt.Println(addr.Await(context.Background()))
	// Output: 192.0.2.1 <nil>
}

// alarm is an Awaiter for a point in time.
type alarm time.Time

func (a alarm) Ready() bool                { return time.Until(time.Time(a)) <= 0 }
func (a alarm) Result() (time.Time, error) { return time.Time(a), nil }

func (a alarm) Suspend(wake func()) (abort func() bool) {
	return time.AfterFunc(time.Until(time.Time(a)), wake).Stop
}

func ExampleAwait() {
	at, err := promise.Await(context.Background(), alarm(time.Unix(0, 0).UTC()))
	fmt.Println(at.Year(), err)
	// Output: 1970 <nil>
}

func ExampleWithHooks() {
	ctx := promise.WithHooks(context.Background(), promise.Hooks{
		Finish: func(_ context.Context, t promise.Info, err error) {
			fmt.Printf("%s at depth %d: %v\n", t.Name, t.Depth, err)
		},
	})
	child := task.New("child", func(context.Context) (int, error) { return 0, errors.New("no luck") })
	task.New("parent", child.Await).AwaitTry(ctx)
	// Output:
	// child at depth 2: no luck
	// parent at depth 1: no luck
}
