package taskdebug

import (
	"context"
	"log/slog"
	"strconv"

	"github.com/cotask/cotask/promise"
)

// LogHandler returns a handler that adds the attributes task.name and task.id to each
// record that is logged with a task's context, and passes it on to next.
// It needs no Monitor; the ID is the one that a Snapshot shows.
func LogHandler(next slog.Handler) slog.Handler { return logHandler{next} }

type logHandler struct{ slog.Handler }

func (h logHandler) Handle(ctx context.Context, r slog.Record) error {
	if ctx != nil {
		if t := promise.Locate(ctx).Frame().Task().Info(); t.ID != 0 {
			r = r.Clone()
			r.AddAttrs(slog.String("task.name", t.Name), slog.String("task.id", strconv.FormatUint(t.ID, 10)))
		}
	}
	return h.Handler.Handle(ctx, r)
}

func (h logHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return logHandler{h.Handler.WithAttrs(attrs)}
}
func (h logHandler) WithGroup(name string) slog.Handler { return logHandler{h.Handler.WithGroup(name)} }
