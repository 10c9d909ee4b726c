package callsite

import (
	"reflect"
	"runtime"
	"slices"
)

// The functions here return an address in the user's code. A task that the library makes reports
// one to hooks as its source.

// Func returns the address of the function fn, or zero if that is nil. It costs next to nothing.
func Func(fn any) uintptr { return reflect.ValueOf(fn).Pointer() }

// Caller returns the address of the call of the function that calls Caller. It does not allocate,
// but is too slow to use for each value or call.
func Caller() uintptr {
	var returnTo [1]uintptr
	runtime.Callers(3, returnTo[:])
	return returnTo[0] - 1 // inside the call, and not after it
}

// Find returns the address of the innermost call that match accepts, or zero if there is none near
// the top of the stack. It is slow, so call it only if hooks are in force.
func Find(match func(runtime.Frame) bool) uintptr {
	site := Here()
	pcs := site[:]
	if end := slices.Index(pcs, 0); end >= 0 {
		pcs = pcs[:end]
	}
	for frames, more := runtime.CallersFrames(pcs), true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		if match(frame) {
			return frame.PC
		}
	}
	return 0
}

// IsWritten reports whether frame is in a file of the user's, and not in cotask, the standard library
// or a wrapper that the compiler has made.
func IsWritten(frame runtime.Frame) bool { return IsUsers(frame) && !IsStandard(frame) }

// Method returns the address of the method of t that lookUp finds, or zero unless the user has written
// that for t. It is slow, so remember the result.
//
// lookUp calls MethodByName. If it does so with a constant, the linker can still drop unused methods.
func Method(t reflect.Type, lookUp func(reflect.Type) (reflect.Method, bool)) uintptr {
	if method, ok := lookUp(t); ok && method.Func.IsValid() {
		code := method.Func.Pointer()
		if slices.ContainsFunc(Of(code).Frames(), IsWritten) {
			return code
		}
	}
	if t.Kind() == reflect.Pointer { // the pointer has only a wrapper for a method with a value receiver
		return Method(t.Elem(), lookUp)
	}
	return 0
}
