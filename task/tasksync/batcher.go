package tasksync

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cotask/cotask/internal/container"
	"github.com/cotask/cotask/internal/observe/callsite"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/promise"
)

// ErrMissing matches the error that [Batcher.Get] returns when the map from the Batcher's function
// has no entry for the key.
var ErrMissing = errors.New("tasksync: the batch has no value for the key")

// A Batcher combines concurrent lookups of single keys into one call for many keys, such as one SQL
// query. Other libraries call this a data loader. Make a Batcher with [NewBatcher].
//
// A Batcher does not remember results. To remember them, call [Batcher.Get] from the function of a
// [Memo].
type Batcher[K comparable, V any] struct {
	name  string
	size  int
	delay time.Duration
	fetch func(context.Context, []K) (map[K]V, error)

	flight   Flight[batchNumber, fetched[K, V]] // its mu guards the rest, and each batch until it is sealed
	open     *batch[K, V]                       // nil if no caller is waiting for others
	made     batchNumber
	lastSize int
}

type batchNumber uint64

// A batch is the keys for one run.
type batch[K comparable, V any] struct {
	run    *run[batchNumber, fetched[K, V]]
	keys   []K         // in order of arrival; until it is sealed, some may be unwanted or repeated
	wanted map[K]int   // by how many callers
	alarm  sched.Alarm // seals the batch after the delay
	sealed Event
}

// NewBatcher returns a Batcher that loads values with fetch. The Batcher calls fetch as soon as
// callers have asked for size different keys, or when delay has passed since the first key was
// asked for. NewBatcher panics if fetch is nil, size is less than 1 or delay is negative.
//
// The fetch function gets the keys in order of arrival, without duplicates, and may keep the slice.
// It returns a map from key to value. The calls for different batches may overlap.
//
// Each batch is a task with the given name, and runs like the shared call of a [Flight]. It has the
// context values of its first caller, and its span is a child of that caller's span. It does not
// have the deadline of any caller.
func NewBatcher[K comparable, V any](name string, size int, delay time.Duration, fetch func(ctx context.Context, keys []K) (map[K]V, error)) *Batcher[K, V] {
	if fetch == nil {
		panic(fmt.Sprintf("tasksync: NewBatcher for %q with a nil function", name))
	}
	if size < 1 || delay < 0 {
		panic(fmt.Sprintf("tasksync: NewBatcher for %q with size %d and delay %v", name, size, delay))
	}
	return &Batcher[K, V]{name: name, size: size, delay: delay, fetch: fetch}
}

// Get adds key to the next batch, waits for the batch, and returns the value for key. If the map
// that fetch returns has no entry for key, the error matches [ErrMissing]. If fetch returns an
// error, every caller in the batch gets that error, unless the error is a [KeyErrors]. If fetch
// panics, the panic is raised in every caller in the batch.
//
// If ctx is already cancelled, or is cancelled while Get waits, Get returns the cancellation error
// at once. The key is then removed from the batch, unless another caller wants the same key or
// fetch has already been called. The context of fetch is cancelled when the batch's last caller has
// left.
func (b *Batcher[K, V]) Get(ctx context.Context, key K) (v V, err error) {
	if b.fetch == nil {
		panic("tasksync: Get on a Batcher not made by NewBatcher")
	}
	at, err := promise.AwaitTransform(ctx, OpBatch)
	if err != nil {
		return v, err
	}
	if !container.IsFindable(key) {
		return v, missing(key)
	}
	b.flight.mu.Lock()
	batch, w, err := b.join(sched.Site(at), key)
	if err != nil {
		b.flight.mu.Unlock()
		return v, err
	}
	r := batch.run
	err = r.await(sched.Site(at), OpBatch, w, func() { b.left(ctx, batch, key) })
	r.link(ctx)
	if err != nil {
		return v, err
	}
	r.Task.Deliver()
	found, err := r.result().Raise()
	if err != nil {
		return v, err
	}
	return found.get(key)
}

// Wait waits until no batch is running or still collecting keys. Call it at shutdown, as you would
// call [Flight.Wait].
//
// If ctx is already cancelled, or is cancelled while Wait waits, Wait returns the cancellation
// error. The batches are not cancelled, and may still be running.
func (b *Batcher[K, V]) Wait(ctx context.Context) error { return b.flight.Wait(ctx) }

// join adds key to the open batch, and opens one if need be. flight.mu is held.
func (b *Batcher[K, V]) join(site sched.Site, key K) (joined *batch[K, V], w *wait, err error) {
	if joined = b.open; joined == nil || joined.run.shared.over.Load() { // its executor may have refused it
		joined, w = b.start(site)
	} else if w, err = joined.run.shared.awaitedBy(runAt(site)); err != nil {
		return nil, nil, err
	}
	before := len(joined.wanted)
	joined.wanted[key]++
	if len(joined.wanted) > before {
		joined.keys = append(joined.keys, key)
	}
	if len(joined.wanted) == b.size {
		b.seal(joined)
	}
	return joined, w, nil
}

func (b *Batcher[K, V]) start(site sched.Site) (*batch[K, V], *wait) {
	room := min(b.size, max(b.lastSize, 8))
	opened := &batch[K, V]{keys: make([]K, 0, room), wanted: make(map[K]int, room)}
	b.open = opened
	b.made++
	opened.run = b.flight.newRun(site, b.name, b.made, func(ctx context.Context) (fetched[K, V], error) {
		return b.run(ctx, opened)
	})
	opened.run.Task.Code = callsite.Func(b.fetch)
	w := b.flight.start(site, opened.run, 0)
	opened.alarm.Set(site, b.delay, &b.flight.mu, func() {
		if b.open == opened { // it has been replaced if its executor refused it
			b.seal(opened)
		}
	})
	return opened, w
}

// run is the body of a batch's task.
func (b *Batcher[K, V]) run(ctx context.Context, of *batch[K, V]) (found fetched[K, V], err error) {
	if err := of.sealed.Wait(ctx); err != nil {
		return found, err
	}
	found.values, err = b.fetch(ctx, of.keys)
	failed, isByKey := err.(KeyErrors[K]) //nolint:errorlint // one that is wrapped fails the batch
	if !isByKey {
		return found, err
	}
	if ctx.Err() != nil && len(failed.Unwrap()) > 0 {
		return found, err // every caller has left, so the failures have to be logged
	}
	found.failed = failed
	return found, nil
}

// seal lets the open batch go. flight.mu is held.
func (b *Batcher[K, V]) seal(open *batch[K, V]) {
	if len(open.keys) > len(open.wanted) {
		open.keys = slices.DeleteFunc(open.keys, func(key K) bool {
			_, wanted := open.wanted[key]
			delete(open.wanted, key)
			return !wanted
		})
	}
	b.open, b.lastSize, open.wanted = nil, len(open.keys), nil
	open.alarm.Stop()
	open.sealed.Set()
}

// left is for a caller that was cancelled. flight.mu is held.
func (b *Batcher[K, V]) left(ctx context.Context, from *batch[K, V], key K) {
	from.run.left(ctx)
	if from != b.open {
		return
	}
	from.wanted[key]--
	if from.wanted[key] == 0 {
		delete(from.wanted, key)
	}
	if len(from.wanted) == 0 {
		b.open = nil
		from.alarm.Stop()
	}
}
