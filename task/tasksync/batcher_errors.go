package tasksync

import (
	"fmt"
	"slices"

	"github.com/cotask/cotask/internal/failure/errtree"
)

// KeyErrors is an error that lets the function of a [Batcher] fail some keys and not others. Return
// it together with the map of values. The callers of each key in the KeyErrors get that key's
// error, and the other callers get their values as usual.
//
// Return the KeyErrors itself. If it is wrapped in another error, it fails the whole batch.
//
// An entry with a nil error is ignored, and an empty KeyErrors is a success. The Batcher logs the
// errors only if every caller has left the batch.
type KeyErrors[K comparable] map[K]error

// Error describes one of the keys that failed, and says how many others failed.
func (e KeyErrors[K]) Error() string {
	var texts []string
	for key, err := range e {
		if err != nil {
			texts = append(texts, fmt.Sprintf("key %q: %s", errtree.Sprint(key), errtree.Text(err)))
		}
	}
	switch len(texts) {
	case 0:
		return "no key has failed"
	case 1:
		return texts[0]
	}
	return fmt.Sprintf("%s (and %d more)", slices.Min(texts), len(texts)-1)
}

// Unwrap returns the errors of the keys, in no particular order.
func (e KeyErrors[K]) Unwrap() (errs []error) {
	for _, err := range e {
		if err != nil {
			errs = append(errs, err)
		}
	}
	return errs
}

// fetched is what a Batcher's function has found.
type fetched[K comparable, V any] struct {
	values map[K]V
	failed KeyErrors[K]
}

func (f fetched[K, V]) get(key K) (v V, err error) {
	if err := f.failed[key]; err != nil {
		return v, err
	}
	v, ok := f.values[key]
	if !ok {
		return v, missing(key)
	}
	return v, nil
}

func missing[K comparable](key K) error { return fmt.Errorf("%w %q", ErrMissing, errtree.Sprint(key)) }
