// Package point is what the tasktest command makes instrumented code call. It is low-level.
//
// In a run of package tasktest each of these is a point where the scheduler may switch, cancel or
// time out. Anywhere else each does what the code that it stands for did, and allocates nothing.
//
// Most take an operand and hand it back, so that the statement around them keeps its form, and
// with that its order of evaluation, its labels and its lines.
package point

import (
	"context"
	"reflect"
	"runtime"
	"time"

	"github.com/cotask/cotask/internal/bubble"
)

// Here is a point before op.
func Here(op string) {
	if g := bubble.Current(); g != nil {
		g.Run.Pass(g, op)
	}
}

// At is Here, once the last operand of op has been evaluated.
func At[T any](op string, operand T) T {
	Here(op)
	return operand
}

// Go returns what to call in place of the function fn, on a goroutine that is yet to start.
func Go[F any](fn F) F {
	if g := bubble.Current(); g != nil {
		return spawned(g, fn).(F)
	}
	return fn
}

func spawned(g *bubble.Goroutine, fn any) any {
	f := reflect.ValueOf(fn)
	if f.IsNil() {
		return fn
	}
	run, call := g.Run.Spawn(), f.Call
	if plain, ok := fn.(func()); ok {
		return func() { run(plain) }
	}
	if f.Type().IsVariadic() {
		call = f.CallSlice
	}
	return reflect.MakeFunc(f.Type(), func(args []reflect.Value) (results []reflect.Value) {
		for t := range f.Type().Outs() { // for a panic that the run has caught
			results = append(results, reflect.Zero(t))
		}
		run(func() { call(args) })
		return results
	}).Interface()
}

// Later is Go for the function of an AfterFunc or a WaitGroup.
func Later(fn func()) func() { return Go(fn) }

// Sleep is time.Sleep.
func Sleep(d time.Duration) {
	if g := bubble.Current(); g != nil {
		g.Run.Block(g, "Sleep", 1, func(int) { time.Sleep(d) })
		return
	}
	time.Sleep(d)
}

// Gosched is runtime.Gosched.
func Gosched() {
	Here("yield")
	runtime.Gosched()
}

// Timer is for the duration of a timer that is being set.
func Timer(d time.Duration) time.Duration {
	if g := bubble.Current(); g != nil {
		g.Run.Timer(d, false)
	}
	return d
}

// Ticker is for the period of a ticker.
func Ticker(d time.Duration) time.Duration {
	if g := bubble.Current(); g != nil {
		g.Run.Timer(d, true)
	}
	return d
}

// Deadline is for the results of context.WithTimeout and the like.
func Deadline(ctx context.Context, cancel context.CancelFunc) (context.Context, context.CancelFunc) {
	g := bubble.Current()
	if g == nil {
		return ctx, cancel
	}
	deadline, _ := ctx.Deadline()
	stop := g.Run.Timer(time.Until(deadline), false)
	return ctx, func() { stop(); cancel() }
}
