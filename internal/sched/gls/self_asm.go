//go:build (amd64 || arm64) && gc && !purego

package gls

// Fast reports whether a goroutine's identity costs about a nanosecond,
// and not microseconds.
const Fast = true

// self returns the address of the runtime's record of this goroutine.
// It is only ever compared, so the record's layout does not matter.
func self() uintptr

// StackUsed returns the bytes of stack that the caller's goroutine is using. It reads the
// stack's upper bound from the record's second word, where runtime/cgo expects it too.
func StackUsed() uintptr

// StackSize returns the bytes of stack that the caller's goroutine has. The lower bound is the
// record's first word.
func StackSize() int64
