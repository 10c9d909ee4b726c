package taskdebug

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"log"
	"log/slog"
	"path"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// detachFromLog returns h, unless that is slog's built-in handler.
//
// The built-in handler writes through log.Default, and slog.SetDefault makes log.Default write to
// the new handler. So any wrapper of it deadlocks once it is the default. detachFromLog returns a
// handler that prints the same lines, to wherever package log writes now.
func detachFromLog(h slog.Handler) slog.Handler {
	if fmt.Sprintf("%T", h) != "*slog.defaultHandler" {
		return h
	}
	given, group := describeBuiltIn(h)
	var like slog.Handler = likeBuiltIn{levels: h, given: given, output: outputLike(log.Default())}
	if group != "" {
		like = like.WithGroup(group)
	}
	return like
}

// describeBuiltIn returns the attributes that the built-in handler h has been given, as h prints them,
// and the group that it has open. slog has no way to read those back, so this has h print one
// record, and takes that line out of the log.
func describeBuiltIn(h slog.Handler) (attrs, group string) {
	tapping.Lock()
	defer tapping.Unlock()
	tap := &logTap{next: log.Writer(), marker: rand.Text()}
	probe := slog.NewRecord(time.Time{}, slog.LevelInfo, tap.marker, 0)
	probe.AddAttrs(slog.Bool(tap.marker, true))
	log.SetOutput(tap)
	_ = h.Handle(context.Background(), probe) // the tap cannot fail
	log.SetOutput(tap.next)

	// The line ends with the message, the attributes, and the probe's own: "group.marker=true".
	_, rest, _ := strings.Cut(tap.line, tap.marker)
	rest = strings.TrimSuffix(rest, "=true\n")
	at := strings.LastIndex(rest, " ")
	if strings.HasSuffix(rest, `"`) { // the group's name needs quotes
		at = strings.LastIndex(rest, ` "`)
	}
	key := rest[at+1:]
	if unquoted, err := strconv.Unquote(key); err == nil {
		key = unquoted
	}
	return rest[:at], strings.TrimSuffix(strings.TrimSuffix(key, tap.marker), ".")
}

// tapping keeps two calls of describeBuiltIn from putting back each other's tap.
var tapping sync.Mutex

// A logTap keeps the line that has its marker, and passes on the lines of other goroutines.
type logTap struct {
	next   io.Writer
	marker string
	line   string
}

func (t *logTap) Write(line []byte) (int, error) {
	if !bytes.Contains(line, []byte(t.marker)) {
		return t.next.Write(line)
	}
	t.line = string(line)
	return len(line), nil
}

// likeBuiltIn has a slog.TextHandler format the attributes of each record.
type likeBuiltIn struct {
	levels slog.Handler // the built-in one, which knows what is enabled
	given  string       // the attributes that it had
	output func(pc uintptr, line []byte) error
	steps  []func(slog.Handler) slog.Handler // the calls of WithAttrs and WithGroup so far
}

func (h likeBuiltIn) Enabled(ctx context.Context, level slog.Level) bool {
	return h.levels.Enabled(ctx, level)
}

func (h likeBuiltIn) WithAttrs(attrs []slog.Attr) slog.Handler {
	return h.with(func(text slog.Handler) slog.Handler { return text.WithAttrs(slices.Clone(attrs)) })
}

func (h likeBuiltIn) WithGroup(name string) slog.Handler {
	return h.with(func(text slog.Handler) slog.Handler { return text.WithGroup(name) })
}

func (h likeBuiltIn) with(step func(slog.Handler) slog.Handler) slog.Handler {
	h.steps = append(slices.Clip(h.steps), step)
	return h
}

func (h likeBuiltIn) Handle(ctx context.Context, r slog.Record) error {
	var formatted bytes.Buffer
	var text slog.Handler = slog.NewTextHandler(&formatted, nil)
	for _, step := range h.steps {
		text = step(text)
	}
	line := fmt.Appendf(nil, "%s %s%s", r.Level, r.Message, h.given)
	r.Time, r.Level, r.Message = time.Time{}, slog.LevelInfo, ""
	if err := text.Handle(ctx, r); err != nil {
		return err
	}
	attrs := bytes.TrimPrefix(formatted.Bytes(), []byte(`level=INFO msg=""`))
	return h.output(r.PC, append(line, attrs...))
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
