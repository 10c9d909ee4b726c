package stream

import "fmt"

// An Option configures a stream of T.
type Option[T any] func(*options[T])

type options[T any] struct {
	discard   func(T)
	readAhead int
}

// OnDiscard has fn called with each value that the stream made but did not deliver,
// before the loop ends.
func OnDiscard[T any](fn func(T)) Option[T] { return func(o *options[T]) { o.discard = fn } }

// ReadAhead lets n more items wait for the loop than would otherwise. With it, one
// slow item of a Map holds up the others less. It panics if n is negative.
func ReadAhead[T any](n int) Option[T] {
	if n < 0 {
		panic(fmt.Sprintf("stream: ReadAhead of %d", n))
	}
	return func(o *options[T]) { o.readAhead = n }
}

func apply[T any](opts []Option[T]) (o options[T]) {
	for _, opt := range opts {
		opt(&o)
	}
	return o
}
