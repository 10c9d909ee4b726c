package sched

// A Sealed lets a public type carry a T, which is a part of the engine, out of its users' sight.
//
// The public type embeds a Sealed under an unexported name. A Sealed has no exported methods, so
// users see nothing of it, and the other packages of cotask call the functions in this file.
type Sealed[T any] struct{ content T }

// SealedContent returns the address of the content of s. It is for the package that has embedded s.
func SealedContent[T any](s *Sealed[T]) *T { return &s.content }

func (s *Sealed[T]) unseal() *T { return &s.content }

// Unseal returns the address of the content of a Sealed, given a pointer to whatever embeds it.
func Unseal[T any](holder SealedPointer[T]) *T { return holder.unseal() }

// A SealedPointer points to a Sealed, or to a type that embeds one.
type SealedPointer[T any] interface{ unseal() *T }
