package sched

import "reflect"

// EmbeddedField finds what a wrapper of an unknown type has embedded. It returns the exported field
// with that name of a struct, or of a pointer to one. It returns the zero T if there is no such field,
// or if that is not a T.
func EmbeddedField[T any](wrapper any, name string) (inner T) {
	v := reflect.Indirect(reflect.ValueOf(wrapper))
	if v.Kind() != reflect.Struct {
		return inner
	}
	field, ok := v.Type().FieldByName(name)
	if !ok {
		return inner
	}
	if value, err := v.FieldByIndexErr(field.Index); err == nil { // the way to it may have a nil pointer
		inner, _ = reflect.TypeAssert[T](value)
	}
	return inner
}
