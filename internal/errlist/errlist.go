// Package errlist combines errors the way the whole library reports them:
// in order, none twice, and with a message of bounded length.
package errlist

import (
	"fmt"
	"reflect"
	"slices"
	"sync"

	"go.uber.org/multierr"
)

// Shown is how many errors of a list are printed or logged.
const Shown = 10

// A List is two or more distinct errors, none of them a List.
type List struct {
	errs []error // a prefix of log.errs
	log  *log
}

// A log backs a series of Lists that each extend the one before. Without it,
// an error that gains one member at each of n levels would cost n² to build.
type log struct {
	mu   sync.Mutex
	errs []error // append only
	seen map[any]struct{}
}

// Combine returns nil, the only distinct error among errs, or a *List of them.
func Combine(errs ...error) error {
	for len(errs) > 0 && errs[0] == nil {
		errs = errs[1:]
	}
	if len(errs) == 0 {
		return nil
	}
	if !slices.ContainsFunc(errs[1:], func(err error) bool { return err != nil }) {
		return errs[0]
	}
	if first, ok := errs[0].(*List); ok {
		if combined := first.log.extend(len(first.errs), errs[1:]); combined != nil {
			return combined
		}
	}
	return (&log{seen: make(map[any]struct{})}).extend(0, errs)
}

// extend appends errs to the log's first n errors.
// It returns nil if another List has already extended those.
func (l *log) extend(n int, errs []error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.errs) != n {
		return nil
	}
	for _, err := range errs {
		for _, member := range Flatten(err) {
			id := identity(member)
			if _, dup := l.seen[id]; !dup {
				l.seen[id] = struct{}{}
				l.errs = append(l.errs, member)
			}
		}
	}
	if len(l.errs) == 1 {
		return l.errs[0]
	}
	return &List{errs: slices.Clip(l.errs), log: l}
}

// Flatten returns the members of a List, or else err alone.
// The caller must not change the slice.
func Flatten(err error) []error {
	if list, ok := err.(*List); ok {
		return list.errs
	}
	if err == nil {
		return nil
	}
	return []error{err}
}

// Same is a == b, but does not panic on errors that cannot be compared.
// Those are the same if their types and messages are.
func Same(a, b error) bool {
	return reflect.TypeOf(a) == reflect.TypeOf(b) && identity(a) == identity(b)
}

func identity(err error) any {
	if reflect.ValueOf(err).Comparable() {
		return err
	}
	type lookalike struct {
		typ  reflect.Type
		text string
	}
	return lookalike{reflect.TypeOf(err), fmt.Sprint(err)}
}

// Unwrap returns every member, for errors.Is and multierr.Errors.
func (l *List) Unwrap() []error { return l.errs }

func (l *List) Error() string { return fmt.Sprint(l) }

// Format prints the first members as multierr does, and counts the rest.
func (l *List) Format(f fmt.State, verb rune) {
	shown := l.errs[:min(len(l.errs), Shown)]
	if rest := len(l.errs) - len(shown); rest > 0 {
		shown = append(slices.Clip(shown), fmt.Errorf("and %d more", rest))
	}
	_, _ = fmt.Fprintf(f, fmt.FormatString(f, verb), multierr.Combine(shown...))
}
