package taskhttp

import (
	"cmp"
	"net/http"
	"reflect"
	"strings"
	"sync"

	"github.com/cotask/cotask/internal/observe/callsite"
)

// sources remembers the results of findSource, by the address of a HandlerFunc or the type of any
// other handler. So it has no more entries than the program has functions and types.
var sources sync.Map

// sourceOf returns the source that hooks see for a request that is routed to target.
func (h *handler) sourceOf(target http.Handler) uintptr {
	var key any = reflect.TypeOf(target)
	if code := codeOf(target); code != 0 {
		key = code
	}
	known, ok := sources.Load(key)
	if !ok {
		known = findSource(target)
		sources.Store(key, known)
	}
	return cmp.Or(known.(uintptr), h.madeAt)
}

// findSource returns the address of the code of h, or zero if that is not the user's.
func findSource(h http.Handler) uintptr {
	code := codeOf(h)
	if code == 0 {
		return callsite.Method(reflect.TypeOf(h), func(t reflect.Type) (reflect.Method, bool) { return t.MethodByName("ServeHTTP") })
	}
	for _, frame := range callsite.Of(code).Frames() {
		if isMethodValue := strings.HasSuffix(frame.Function, "-fm"); isMethodValue || callsite.IsWritten(frame) {
			return code
		}
	}
	return 0
}

// codeOf returns the address of the code of h if that is a HandlerFunc, and otherwise zero.
func codeOf(h http.Handler) uintptr {
	fn, _ := h.(http.HandlerFunc)
	return callsite.Func(fn)
}

// MadeAt returns a copy of h that counts as made by the call at code. It is for service.HTTP, which
// calls Handler on the user's behalf.
func (h *handler) MadeAt(code uintptr) http.Handler { return &handler{next: h.next, madeAt: code} }
