// Package sealed lets a public type carry a part of the engine that only this module can reach.
//
// The public type embeds a Box under an unexported name. A Box has no exported methods, so
// users see nothing of it, and the other packages of cotask call the functions here.
package sealed

// A Box holds a T.
type Box[T any] struct{ content T }

// Content returns the address of the content of b. It is for the package that has embedded b.
func Content[T any](b *Box[T]) *T { return &b.content }

func (b *Box[T]) open() *T { return &b.content }

// Open returns the address of the content of a Box, given a pointer to whatever embeds it.
func Open[T any](holder Pointer[T]) *T { return holder.open() }

// A Pointer points to a Box, or to a type that embeds one.
type Pointer[T any] interface{ open() *T }
