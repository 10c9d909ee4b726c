package stream

import (
	"iter"
	"reflect"
	"runtime"
	"sync/atomic"
)

// A stage may end without ever ranging over its input: it starts cancelled, or an earlier
// part of a Concat fails. Most streams need not know, but a Pipe has items and a writer
// already. An iter.Seq2 has no Close, so ours take a nil yield to mean one.

// closable returns seq, with onEnd called after each loop over it, or instead of one.
//
// It is never inlined, so that all that it returns have the same name.
//
//go:noinline
func closable[T any](seq iter.Seq2[T, error], onEnd func()) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		defer onEnd()
		if yield != nil {
			seq(yield)
		}
	}
}

// stage returns seq, which reads the inputs, and closes them when it ends.
func stage[A, B any](seq iter.Seq2[B, error], inputs ...iter.Seq2[A, error]) iter.Seq2[B, error] {
	var closed atomic.Bool // or each stage of a long chain would close all those above it again
	return closable(seq, func() {
		if !closed.Swap(true) {
			closeAll(inputs...)
		}
	})
}

// closeAll closes the streams that are closable. Any other is not touched, since
// starting it could block, or take an item.
func closeAll[T any](streams ...iter.Seq2[T, error]) {
	for _, s := range streams {
		if nameOf(s) == closableName {
			defer s(nil) // an OnDiscard that panics skips no other
		}
	}
}

var closableName = nameOf(closable[int](nil, nil))

// nameOf returns the name of a function, which has no type arguments in it.
func nameOf[T any](seq iter.Seq2[T, error]) string {
	return runtime.FuncForPC(reflect.ValueOf(seq).Pointer()).Name()
}
