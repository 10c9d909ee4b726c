package tasksync

import (
	"fmt"
	"slices"

	"github.com/cotask/cotask/internal/failure/errtree"
)

// KeyErrors is the error with which a Batcher's function fails single keys. The callers of each key in it
// get that key's error, and the other callers get their values as usual. A nil error counts as none,
// and so does an empty KeyErrors. The errors are logged only if every caller has left.
//
// Return it as it is. Wrapped in another error, it fails the whole batch.
type KeyErrors[K comparable] map[K]error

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
