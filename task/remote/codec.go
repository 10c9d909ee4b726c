package remote

import (
	"bytes"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"unicode/utf8"

	"github.com/cotask/cotask/task"
)

func encode[T any](d *definition, what string, v T) ([]byte, error) {
	encoded, err := d.marshal(&v)
	if err != nil {
		return nil, task.Permanent(fmt.Errorf("remote: the %s of %q: %w: %w", what, d.name, ErrEncoding, err))
	}
	return encoded, nil
}

func decode[T any](d *definition, what string, encoded []byte) (zero T, err error) {
	var v T
	if err := d.unmarshal(encoded, &v); err != nil {
		return zero, task.Permanent(fmt.Errorf("remote: the %s of %q: %w: %w", what, d.name, ErrEncoding, err))
	}
	return v, nil
}

func tooLarge(d *definition, what string, size, most int) error {
	return task.Permanent(fmt.Errorf("remote: the %s of %q is %w: %d bytes, of at most %d", what, d.name, ErrTooLarge, size, most))
}

// marshalJSON refuses a string that json.Marshal would change.
func marshalJSON(v any) ([]byte, error) {
	encoded, err := json.Marshal(v)
	if err == nil && (bytes.Contains(encoded, []byte(`\ufffd`)) || bytes.ContainsRune(encoded, '\ufffd')) && hasInvalidString(reflect.ValueOf(v)) {
		return nil, errors.New("a string is not UTF-8; use []byte")
	}
	return encoded, err
}

func hasInvalidString(v reflect.Value) (found bool) {
	if !v.IsValid() || encodesItself(v.Type()) {
		return false
	}
	switch v.Kind() {
	case reflect.String:
		return !utf8.ValidString(v.String())
	case reflect.Pointer:
		return hasInvalidString(v.Elem())
	case reflect.Struct:
		for field, value := range v.Fields() {
			found = found || !isLeftOut(field) && hasInvalidString(value)
		}
	case reflect.Slice, reflect.Array, reflect.Map:
		for key, value := range v.Seq2() {
			found = found || hasInvalidString(key) || hasInvalidString(value)
		}
	}
	return found
}

func isLeftOut(field reflect.StructField) bool { return field.Tag.Get("json") == "-" }

func encodesItself(t reflect.Type) bool {
	t = reflect.PointerTo(t)
	return t.Implements(reflect.TypeFor[json.Marshaler]()) || t.Implements(reflect.TypeFor[encoding.TextMarshaler]())
}

// lostInJSON names a part of t that would not come back as it was, or is empty.
func lostInJSON(t reflect.Type, seen map[reflect.Type]bool) string {
	if seen[t] || encodesItself(t) {
		return ""
	}
	switch seen[t] = true; t.Kind() {
	case reflect.Chan, reflect.Func, reflect.Interface, reflect.Complex64, reflect.Complex128, reflect.UnsafePointer:
		return "a value of type " + t.String()
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return lostInJSON(t.Elem(), seen)
	case reflect.Struct:
		for field := range t.Fields() {
			if isLeftOut(field) || field.Name == "_" {
				continue
			}
			if promotes := field.Anonymous && field.Type.Kind() == reflect.Struct; !field.IsExported() && !promotes {
				return fmt.Sprintf("%v.%s, which is not exported", t, field.Name)
			}
			if part := lostInJSON(field.Type, seen); part != "" {
				return fmt.Sprintf("%s, in %v.%s", part, t, field.Name)
			}
		}
	}
	return ""
}
