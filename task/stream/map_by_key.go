package stream

import (
	"context"
	"fmt"

	"github.com/cotask/cotask/internal/container"
)

// MapByKey is like [Map], except that the calls for values with the same key run one at a time, in
// input order. Use it, for example, to handle the events of each account in order while different
// accounts are handled concurrently. All the results are in input order.
//
// The function key returns the key of a value. It is called once for each value, in input order.
//
// At most limit calls of fn run at once. A value that is waiting for an earlier call with its key
// does not count against that limit. While any value is waiting, MapByKey reads up to 1,024 more
// values than Map would, to find work for other keys. [Stream.ReadAhead] adds to that number.
//
// After a call fails, no call is started for a later value, whatever its key. The later values that
// have already been read are discarded. If the stream is cancelled, the values that are still
// waiting for their keys are discarded too.
//
// MapByKey panics if limit is 0.
func MapByKey[A any, K comparable, B any](name string, limit int, input *Stream[A], key func(A) K, fn func(context.Context, A) (B, error)) *Stream[B] {
	if key == nil {
		panic(fmt.Sprintf("stream: MapByKey for %q with a nil key function", name))
	}
	return mapping("MapByKey", name, limit, input, key, fn, true)
}

// keyReadAhead bounds the memory of a MapByKey whose input has a long run of one key.
const keyReadAhead = 1024

// findKey sets the key of e. If the user's function panics, it discards the value and reports false.
func (m *mapper[A, K, B]) findKey(e *errand[A, K]) (found bool) {
	m.team.Catch(func() error {
		e.key = m.key(e.in.value)
		e.hasKey = container.IsFindable(e.key) // a NaN waits for no other key
		found = true
		return nil
	}, func(err error) {
		m.team.fail(err)
		e.in.discardWith(m.team, err)
	})
	return found
}

// waitsForKey queues e behind the call that has its key, or else gives e the key and reports false.
// out.mu is held.
func (m *mapper[A, K, B]) waitsForKey(e errand[A, K]) bool {
	line, isBusy := m.lines[e.key]
	if isBusy {
		line.Push(e)
		m.countInLines(1)
	}
	m.lines[e.key] = line
	return isBusy
}

// passKeyOn is for a call that has ended. If a value waits for its key, it adds that value's call to the
// team. out.mu is held.
func (m *mapper[A, K, B]) passKeyOn(ended errand[A, K]) {
	if !ended.hasKey {
		return
	}
	line := m.lines[ended.key]
	if line.Len() == 0 {
		delete(m.lines, ended.key)
		return
	}
	m.waiting.Push(line.Pop())
	m.lines[ended.key] = line
	m.countInLines(-1)
	m.team.AddFromEnd()
}

// countInLines adds n to the values that wait for their keys, and widens the window while there are any.
// out.mu is held.
func (m *mapper[A, K, B]) countInLines(n int) {
	m.inLines += n
	m.out.window = m.window
	if m.inLines > 0 {
		m.out.window = plus(m.window, keyReadAhead)
	}
}

// keyLines has an entry for each key that a call has, with the values that wait for it. So it is
// never larger than the limit.
type keyLines[A any, K comparable] map[K]container.Queue[errand[A, K]]
