package taskdebug

import (
	"fmt"
	"log"
	"log/slog"
	"path"
	"reflect"
	"runtime"
)

// detachFromLog returns h, unless that is slog's built-in handler.
//
// That one writes through log.Default, and slog.SetDefault makes log.Default write to the
// new handler, so any wrapper of it deadlocks as the default. slog has no way to give it
// another logger, nor to read back the attributes that it has been given. So this sets
// the one private field of a copy, and TestLogHandlerCanWrapTheBuiltInOneAsTheDefault
// fails on a Go version that renames it.
func detachFromLog(h slog.Handler) slog.Handler {
	if fmt.Sprintf("%T", h) != "*slog.defaultHandler" {
		return h
	}
	detached := reflect.New(reflect.TypeOf(h).Elem())
	detached.Elem().Set(reflect.ValueOf(h).Elem())
	output := reflect.ValueOf(outputLike(log.Default()))
	field := detached.Elem().FieldByName("output")
	if !field.IsValid() || field.Type() != output.Type() {
		return h
	}
	reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Elem().Set(output)
	return detached.Interface().(slog.Handler)
}

// outputLike returns a function that prints a line as l would now, for the caller at pc.
func outputLike(l *log.Logger) func(pc uintptr, line []byte) error {
	const fileFlags = log.Lshortfile | log.Llongfile
	flags := l.Flags()
	own := log.New(l.Writer(), l.Prefix(), flags&^fileFlags)
	return func(pc uintptr, line []byte) error {
		if flags&fileFlags == 0 || pc == 0 {
			return own.Output(0, string(line))
		}
		caller, _ := runtime.CallersFrames([]uintptr{pc}).Next()
		if flags&log.Lshortfile != 0 {
			caller.File = path.Base(caller.File)
		}
		return own.Output(0, fmt.Sprintf("%s:%d: %s", caller.File, caller.Line, line))
	}
}
