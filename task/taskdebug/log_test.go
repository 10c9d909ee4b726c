package taskdebug_test

import (
	"bytes"
	"context"
	"encoding/json"
	"log"
	"log/slog"
	"testing"
	"testing/slogtest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/taskdebug"
)

func taskContext(t *testing.T) context.Context {
	ctx, err := task.New("load", func(ctx context.Context) (context.Context, error) { return ctx, nil }).Await(t.Context())
	require.NoError(t, err)
	return ctx
}

// under gives a handler a context, which package slogtest does not.
type under struct {
	slog.Handler
	ctx context.Context
}

func (u under) Handle(_ context.Context, r slog.Record) error { return u.Handler.Handle(u.ctx, r) }
func (u under) WithAttrs(as []slog.Attr) slog.Handler         { return under{u.Handler.WithAttrs(as), u.ctx} }
func (u under) WithGroup(name string) slog.Handler            { return under{u.Handler.WithGroup(name), u.ctx} }

func TestLogHandlerPassesSlogtestUnderATasksContext(t *testing.T) {
	var out bytes.Buffer
	slogtest.Run(t, func(t *testing.T) slog.Handler {
		out.Reset()
		return under{taskdebug.LogHandler(slog.NewJSONHandler(&out, nil)), taskContext(t)}
	}, func(t *testing.T) (record map[string]any) {
		require.NoError(t, json.Unmarshal(out.Bytes(), &record))
		assert.Equal(t, "load", record["task.name"])
		return record
	})
}

func TestLogHandlerCanWrapTheBuiltInOneAsTheDefault(t *testing.T) {
	defer log.SetFlags(log.Flags())
	defer log.SetOutput(log.Writer())
	defer slog.SetDefault(slog.Default())
	var out bytes.Buffer
	log.SetOutput(&out)
	log.SetFlags(log.Lshortfile)

	slog.SetDefault(slog.New(taskdebug.LogHandler(slog.With("k", "v").Handler())))
	log.Print("from log")
	slog.Debug("below the level")
	slog.InfoContext(taskContext(t), "from slog")
	assert.Regexp(t, `^log_test.go:\d+: INFO from log k=v\nlog_test.go:\d+: INFO from slog k=v task.name=load task.id=\d+\n$`, out.String())
}

func TestAWrappedBuiltInHandlerPrintsWhatItWouldHave(t *testing.T) {
	defer log.SetFlags(log.Flags())
	defer log.SetOutput(log.Writer())
	var out bytes.Buffer
	log.SetOutput(&out)
	log.SetFlags(0)
	for _, builtIn := range []*slog.Logger{
		slog.Default(), slog.With("k", `a "b" c=d`), slog.With("k", 1).WithGroup("g").With("j", 2).WithGroup("h"), slog.Default().WithGroup(`a "b"`),
	} {
		printed := func(l *slog.Logger) string {
			out.Reset()
			l.With("more", true).WithGroup("last").Warn("two words", "n", 1, slog.Group("in", "s", "x y"))
			l.Info("")
			return out.String()
		}
		out.Reset()
		wrapped := slog.New(taskdebug.LogHandler(builtIn.Handler()))
		assert.Empty(t, out.String())
		assert.Equal(t, printed(builtIn), printed(wrapped))
	}
}
