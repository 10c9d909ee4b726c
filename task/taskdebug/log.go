package taskdebug

import (
	"context"
	"log/slog"
	"slices"
	"strconv"

	"github.com/cotask/cotask/internal/sched"
)

// LogHandler returns a handler that adds the attributes task.name and task.id to each
// record that is logged with a task's context, outside any group, and passes it on to next.
// It needs no Monitor; the ID is the one that a Snapshot shows.
//
// If next is slog's built-in handler, it goes on writing where package log does now, so
// the result can become the default.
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
