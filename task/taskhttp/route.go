package taskhttp

import (
	"net/http"
	"strings"

	"github.com/cotask/cotask/internal/sched"
)

// A route is where a request is going, as far as can be told before any handler has run.
type route struct {
	pattern string       // empty if none is known
	handler http.Handler // the first on the way that is neither a ServeMux nor a Handler
}

// findRoute follows r from h through any muxes. The pattern of the innermost wins.
//
// Each mux will look r up again. Calling the handler that is found here would save that, but
// only the mux can set the request's path values.
func findRoute(h http.Handler, r *http.Request) route {
	pattern := r.Pattern // from a mux further out
	for {
		switch next := h.(type) {
		case *handler:
			h = next.next
		case *http.ServeMux:
			var inner string
			h, inner = next.Handler(r)
			if inner != "" {
				pattern = inner
			}
		default:
			return route{pattern, h}
		}
	}
}

// name returns the name for the task of r. There are only as many names as the program has routes
// and HTTP has methods, whatever a client sends.
func (rt route) name(r *http.Request) string {
	if hasMethod(rt.pattern) {
		return rt.pattern
	}
	method := r.Method
	if !isStandard(method) {
		method = "HTTP"
	}
	// When a mux redirects a CONNECT, it reports the request's path as the pattern.
	if rt.pattern == "" || method == http.MethodConnect {
		return method
	}
	return method + " " + rt.pattern
}

// refine names the task f after rt, if that has a pattern.
func (rt route) refine(f *sched.Frame, r *http.Request) {
	if rt.pattern == "" {
		return
	}
	if name := rt.name(r); name != f.Name() {
		f.Rename(name)
	}
}

// follow is called once the handler has ended, with the name that f had when the handler began. It
// renames f if a router that findRoute could not see has put its pattern in r. If f has another
// name by now, that came from a Handler further in, which knows better.
func (rt route) follow(f *sched.Frame, was string, r *http.Request) {
	// A mux that redirects a CONNECT reports the path as its pattern, and a middleware may hide that method.
	if r.Pattern != rt.pattern && r.Pattern != r.URL.Path+"/" && f.Name() == was {
		route{pattern: r.Pattern}.refine(f, r)
	}
}

// hasMethod reports whether pattern begins with a method, and not with a host or a path.
func hasMethod(pattern string) bool {
	beforePath, _, _ := strings.Cut(pattern, "/")
	return strings.ContainsAny(beforePath, " \t")
}

func isStandard(method string) bool {
	switch method {
	case http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodPatch,
		http.MethodDelete, http.MethodConnect, http.MethodOptions, http.MethodTrace:
		return true
	}
	return false
}
