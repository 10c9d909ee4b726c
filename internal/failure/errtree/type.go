package errtree

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"

	"github.com/cotask/cotask/internal/observe/semconv"
)

// Type returns the value of OpenTelemetry's error.type attribute for err. That is the result of an
// ErrorType method, if err or an error inside it has one, and otherwise the name of err's type.
func Type(err error) string {
	endless := search(err, 0, func(error) (stop, skip bool) { return false, false })
	if err == nil || endless {
		return semconv.Other
	}
	return cmp.Or(Ask(func() string { return typeName(err) }), semconv.Other)
}

func typeName(err error) string {
	var typed interface{ ErrorType() string }
	if errors.As(err, &typed) {
		if name := typed.ErrorType(); name != "" {
			return name
		}
	}
	t := reflect.TypeOf(withoutStandardWrappers(err))
	if t.PkgPath() == "" { // a pointer, for example
		return t.String()
	}
	return t.PkgPath() + "." + t.Name()
}

// The types of the standard library's wrappers say nothing about what has failed.
var (
	errorfType = reflect.TypeOf(fmt.Errorf("%w", errors.ErrUnsupported))
	joinType   = reflect.TypeOf(errors.Join(errors.ErrUnsupported))
)

// withoutStandardWrappers undoes each fmt.Errorf or errors.Join around err that wraps a single error.
func withoutStandardWrappers(err error) error {
	one, several := Unwrap(err)
	switch t := reflect.TypeOf(err); {
	case t == errorfType && one != nil:
		return withoutStandardWrappers(one)
	case t == joinType && len(several) == 1:
		return withoutStandardWrappers(several[0])
	}
	return err
}
