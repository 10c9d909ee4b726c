package taskgrpc

import (
	"cmp"
	"path"
	"reflect"
	"runtime"
	"strings"

	"github.com/cotask/cotask/internal/observe/callsite"
)

// userCall returns the address of the user's call of a client's method, or zero if it is out of sight.
// It is slow. It passes over other interceptors and the generated client.
func userCall() uintptr {
	isOutside := false
	return callsite.Find(func(frame runtime.Frame) bool {
		isOutside = isOutside || frame.Function == "google.golang.org/grpc.(*ClientConn).Invoke"
		isPlumbing := strings.HasPrefix(frame.Function, "google.golang.org/grpc.") || strings.HasSuffix(frame.File, ".pb.go")
		return isOutside && !isPlumbing && callsite.IsUsers(frame)
	})
}

// sourceOf returns the source that hooks see for a call of the named method of service. That is the
// service's Go method, or else the call of NewServer. service is nil if the method is unknown.
func (s *Server) sourceOf(service any, name string) uintptr {
	if service == nil {
		return s.madeAt
	}
	known, ok := s.sources.Load(name)
	if !ok {
		known = callsite.Method(reflect.TypeOf(service), func(t reflect.Type) (reflect.Method, bool) { return t.MethodByName(path.Base(name)) })
		s.sources.Store(name, known)
	}
	return cmp.Or(known.(uintptr), s.madeAt)
}
