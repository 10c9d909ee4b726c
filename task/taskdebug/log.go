package taskdebug

import (
	"context"
	"log/slog"
	"slices"
	"strconv"

	"github.com/cotask/cotask/internal/sched"
)

// LogHandler returns a handler that says in each log record which task logged it, and then passes
// the record to next.
//
// If a record is logged with a task's context, as by [slog.InfoContext], the handler adds the
// attributes task.name and task.id. They are always at the top level, outside any group. Other
// records are passed on unchanged. LogHandler does not need a [Monitor], but task.id is the same ID
// that a [Snapshot] shows.
//
// It is safe to wrap slog's built-in handler and make the result the default:
//
//	slog.SetDefault(slog.New(taskdebug.LogHandler(slog.Default().Handler())))
//
// The output then continues to go wherever package log was writing when you called LogHandler.
func LogHandler(next slog.Handler) slog.Handler {
	next = detachFromLog(next)
	return logHandler{Handler: next, ungrouped: next}
}

type logHandler struct {
	slog.Handler
	ungrouped slog.Handler                      // as it was before the first group
	grouping  []func(slog.Handler) slog.Handler // what has made Handler of that
}

func (h logHandler) Handle(ctx context.Context, r slog.Record) error {
	if ctx == nil {
		return h.Handler.Handle(ctx, r)
	}
	t := sched.Locate(ctx).Task()
	if t == nil {
		return h.Handler.Handle(ctx, r)
	}
	attrs := []slog.Attr{slog.String("task.name", t.Name()), slog.String("task.id", strconv.FormatUint(t.ID(), 10))}
	if len(h.grouping) == 0 {
		r = r.Clone()
		r.AddAttrs(attrs...)
		return h.Handler.Handle(ctx, r)
	}
	next := h.ungrouped.WithAttrs(attrs)
	for _, step := range h.grouping {
		next = step(next)
	}
	return next.Handle(ctx, r)
}

func (h logHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	if len(h.grouping) == 0 {
		next := h.Handler.WithAttrs(attrs)
		return logHandler{Handler: next, ungrouped: next}
	}
	return h.with(func(next slog.Handler) slog.Handler { return next.WithAttrs(slices.Clone(attrs)) })
}

func (h logHandler) WithGroup(name string) slog.Handler {
	if name == "" {
		return h
	}
	return h.with(func(next slog.Handler) slog.Handler { return next.WithGroup(name) })
}

func (h logHandler) with(step func(slog.Handler) slog.Handler) slog.Handler {
	return logHandler{step(h.Handler), h.ungrouped, append(slices.Clip(h.grouping), step)}
}
