// Package errtree examines errors that users made, without trusting their methods.
//
// A nil *net.OpError in an error panics in Unwrap, and the library looks at errors on
// goroutines where nobody could recover. Here a method that panics has no answer.
package errtree

import (
	"fmt"
	"reflect"
	"slices"
	"unsafe"
)

// MaxDepth ends the walk of an error that wraps itself.
const MaxDepth = 1 << 17

// Ask returns what question does, or the zero value if it panics.
func Ask[T any](question func() T) (answer T) {
	defer func() { _ = recover() }()
	return question()
}

// Text returns the message of err, or else what can be said of it.
func Text(err error) string {
	if text := Ask(func() *string { return new(err.Error()) }); text != nil {
		return *text
	}
	return fmt.Sprintf("%T, whose Error method panics", err)
}

// Sprint is fmt.Sprint for the value of a panic. That survives a method that panics, but
// not one that panics with its own receiver.
func Sprint(value any) string {
	if text := Ask(func() *string { return new(fmt.Sprint(value)) }); text != nil {
		return *text
	}
	return fmt.Sprintf("%T, which cannot be printed", value)
}

// Unwrap returns the one error that err wraps, or else the several.
func Unwrap(err error) (one error, several []error) { //nolint:revive,staticcheck // neither result is a failure
	switch err := err.(type) {
	case interface{ Unwrap() error }:
		return Ask(func() error { return err.Unwrap() }), nil
	case interface{ Unwrap() []error }:
		return nil, Ask(func() []error { return err.Unwrap() })
	}
	return nil, nil
}

// Matches is errors.Is without the unwrapping.
func Matches(err, target error) bool {
	is, ok := err.(interface{ Is(error) bool })
	return Same(err, target) || ok && Ask(func() bool { return is.Is(target) })
}

// search calls visit with err and all that it wraps, except for what is inside an error that
// visit skips. It reports whether it stopped early, because visit said so or at MaxDepth.
func search(err error, depth int, visit func(error) (stop, skip bool)) (stopped bool) {
	for ; err != nil; depth++ {
		if stop, skip := visit(err); stop || skip || depth >= MaxDepth {
			return !skip
		}
		var several []error
		err, several = Unwrap(err)
		for _, member := range several {
			if search(member, depth+1, visit) {
				return true
			}
		}
	}
	return false
}

// Is is errors.Is.
func Is(err, target error) (is bool) {
	search(err, 0, func(err error) (stop, skip bool) {
		is = Matches(err, target)
		return is, false
	})
	return is
}

// Find returns the first T in err's tree. Unlike errors.As it calls no As method.
func Find[T any](err error) (found T, ok bool) {
	search(err, 0, func(err error) (stop, skip bool) {
		found, ok = err.(T)
		return ok, false
	})
	return found, ok
}

// Only reports whether err is made of nothing but errors that judge accepts. If judge cannot decide
// about an error, it is asked about each one that the error wraps.
func Only(err error, judge func(error) (accepted, decided bool)) bool {
	return err != nil && !search(err, 0, func(err error) (stop, skip bool) {
		accepted, decided := judge(err)
		if !decided {
			one, several := Unwrap(err)
			return one == nil && (len(several) == 0 || slices.Contains(several, nil)), false
		}
		return !accepted, accepted
	})
}

// Same is a == b, without the panic on errors that cannot be compared. Those are the
// same only if one is a copy of the other's interface value.
func Same(a, b error) bool { return SameValue(a, b) }

// SameValue is Same for any interface values, such as contexts.
func SameValue(a, b any) bool {
	return words(a) == words(b) || reflect.TypeOf(a) == reflect.TypeOf(b) && reflect.ValueOf(a).Comparable() && a == b
}

// Identity returns a map key that is equal for the values that are the SameValue, even if their
// type cannot be hashed.
func Identity(v any) any {
	if v == nil || reflect.ValueOf(v).Comparable() {
		return v
	}
	return words(v)
}

// words returns the two words of an interface, as package sync/atomic reads them.
// Package reflect cannot tell two boxed values apart.
func words(v any) interfaceWords {
	return *(*interfaceWords)(unsafe.Pointer(&v)) //nolint:gosec // only ever compared
}

// interfaceWords is a struct because the compiler keeps that in registers, and an array in memory.
type interfaceWords struct{ typ, data unsafe.Pointer }
