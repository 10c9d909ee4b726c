package remote

import (
	"cmp"
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

// The default codec follows the rules of encoding/json, except that it refuses whatever those would change
// or lose without an error. That takes the options of encoding/json/v2, which is in the standard library
// from Go 1.27 on. The module go-json-experiment is its mirror for Go 1.26.
var (
	lenientJSON = jsonv2.JoinOptions(
		jsonv1.DefaultOptionsV1(), jsontext.EscapeForHTML(false),
		jsontext.AllowInvalidUTF8(false), jsonv1.UnmarshalArrayFromAnyLength(false), jsonv2.MatchCaseInsensitiveNames(false),

		// The mirror does not know the standard library's Number, and would take it for a string.
		jsonv2.WithMarshalers(jsonv2.MarshalFunc(func(n json.Number) ([]byte, error) { return json.Marshal(n) })),
		jsonv2.WithUnmarshalers(jsonv2.UnmarshalFunc(func(b []byte, n *json.Number) error { return json.Unmarshal(b, n) })),
	)
	strictJSON = jsonv2.JoinOptions(lenientJSON, jsonv2.RejectUnknownMembers(true))
)

func marshalJSON(v any) ([]byte, error) { return jsonv2.Marshal(v, lenientJSON) }

func (d *definition) unmarshalJSON(encoded []byte, v any) error {
	if d.isLenient {
		return jsonv2.Unmarshal(encoded, v, lenientJSON)
	}
	return jsonv2.Unmarshal(encoded, v, strictJSON)
}

func isLeftOut(field reflect.StructField) bool { return field.Tag.Get("json") == "-" }

func isMarshaler(t reflect.Type) bool {
	return t.Implements(reflect.TypeFor[json.Marshaler]()) || t.Implements(reflect.TypeFor[encoding.TextMarshaler]())
}

func encodesItself(t reflect.Type) bool { return isMarshaler(reflect.PointerTo(t)) }

// needsAddress returns a part of t whose own way of encoding is used only if t has an address, or nil.
func needsAddress(t reflect.Type) reflect.Type {
	switch {
	case isMarshaler(t):
	case encodesItself(t):
		return t
	case t.Kind() == reflect.Array:
		return needsAddress(t.Elem())
	case t.Kind() == reflect.Struct:
		for field := range t.Fields() {
			if part := needsAddress(field.Type); part != nil && !isLeftOut(field) {
				return part
			}
		}
	}
	return nil
}

// lostInJSON names a part of t that would not come back as it was, or is empty.
func lostInJSON(t reflect.Type, seen map[reflect.Type]bool) string {
	if seen[t] {
		return ""
	}
	seen[t] = true
	if encodesItself(t) {
		return lostByMethod(t)
	}
	switch t.Kind() {
	case reflect.Chan, reflect.Func, reflect.Interface, reflect.Complex64, reflect.Complex128, reflect.UnsafePointer:
		return "a value of type " + t.String()
	case reflect.Pointer, reflect.Slice, reflect.Array:
		return lostInJSON(t.Elem(), seen)
	case reflect.Map:
		if part := needsAddress(t.Elem()); part != nil {
			return fmt.Sprintf("%v in the values of %v, because its method to marshal it has a pointer receiver, and those values have no address", part, t)
		}
		return lostInJSON(t.Elem(), seen)
	case reflect.Struct:
		if name := sharedName(t, map[string]bool{}, nil); name != "" {
			return fmt.Sprintf("two fields of %v that are both named %s", t, name)
		}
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

// lostByMethod is lostInJSON for a type that encodes itself.
func lostByMethod(t reflect.Type) string {
	pointer := reflect.PointerTo(t)
	if !pointer.Implements(reflect.TypeFor[json.Unmarshaler]()) && !pointer.Implements(reflect.TypeFor[encoding.TextUnmarshaler]()) {
		return t.String() + ", which has a method to marshal it and none to unmarshal it"
	}
	if t.Kind() == reflect.Struct && t.NumField() > 1 {
		for field := range t.Fields() {
			if field.Anonymous && encodesItself(pointedTo(field.Type)) {
				return fmt.Sprintf("the rest of %v, which embeds %v and its methods", t, field.Type)
			}
		}
	}
	return ""
}

func pointedTo(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

// sharedName returns a name in JSON that two fields have, of the struct t and of those that it embeds.
func sharedName(t reflect.Type, taken map[string]bool, above []reflect.Type) string {
	if slices.Contains(above, t) {
		return t.Name()
	}
	for field := range t.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch embedded := pointedTo(field.Type); {
		case isLeftOut(field) || field.Name == "_":
		case name == "" && field.Anonymous && embedded.Kind() == reflect.Struct:
			if shared := sharedName(embedded, taken, append(above, t)); shared != "" {
				return shared
			}
		case taken[cmp.Or(name, field.Name)]:
			return cmp.Or(name, field.Name)
		default:
			taken[cmp.Or(name, field.Name)] = true
		}
	}
	return ""
}
