package right

import (
	"context"
	"log"
	"log/slog"
	"net/http"
	"time"

	"github.com/cotask/cotask/task"
)

var background *task.Scope

func userFrom(ctx context.Context) (any, error) { return ctx.Value(1), nil }
func tenant(ctx context.Context) any            { return ctx.Value(2) }
func lasting(ctx context.Context) context.Context {
	return context.WithoutCancel(ctx)
}

func onlyValues(w http.ResponseWriter, r *http.Request) {
	user, kept, own := r.Context().Value(1), context.WithoutCancel(r.Context()), lasting(r.Context())
	clone := r.Clone(kept)
	hook, _ := http.NewRequestWithContext(r.Context(), http.MethodPost, "", nil)
	_ = background.TrySubmit(r.Context(), "audit", func(ctx context.Context) error {
		log.Print(user, r.URL, r.Context().Value(1), tenant(r.Context()))
		slog.InfoContext(r.Context(), "audit")
		_, _ = userFrom(r.Context())
		_, _ = load(kept)
		_, _ = load(own)
		_, _ = load(clone.Context())
		_, _ = load(context.WithoutCancel(r.Context()))
		_, err := http.DefaultClient.Do(hook.WithContext(ctx))
		return err
	})
}

func replacesTheContext(w http.ResponseWriter, r *http.Request) {
	r = r.WithContext(context.WithoutCancel(r.Context()))
	task.New("a", func(context.Context) (int, error) { return load(r.Context()) }).Detach(r.Context())
}

func ownScope(w http.ResponseWriter, r *http.Request) {
	_ = task.Scoped(r.Context(), func(ctx context.Context, s *task.Scope) error {
		addTo(s, r)
		return s.Submit(ctx, "a", func(context.Context) error { return r.Context().Err() })
	})
}

func addTo(s *task.Scope, r *http.Request) {
	_ = s.Submit(r.Context(), "b", func(context.Context) error { return r.Context().Err() })
}

func awaitsTheFuture(w http.ResponseWriter, r *http.Request) {
	f, _ := task.New("a", func(context.Context) (int, error) { return load(r.Context()) }).Submit(r.Context(), background)
	_, _ = f.Await(r.Context())
}

func waitsOnAChannel(w http.ResponseWriter, r *http.Request) {
	done := make(chan struct{})
	_ = background.Submit(r.Context(), "a", func(context.Context) error {
		defer close(done)
		return task.Sleep(r.Context(), time.Second)
	})
	<-done
}

func pingsWhileItServes(r *http.Request, read func() bool) {
	task.NewVoid("ping", func(context.Context) error { <-r.Context().Done(); return nil }).Detach(r.Context())
	for read() {
	}
}

func serves(ctx context.Context, outgoing *http.Request) {
	task.NewVoid("serve", func(context.Context) error {
		_, _ = http.DefaultClient.Do(outgoing)
		return http.ListenAndServe("", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = load(r.Context()) }))
	}).Detach(ctx)
}

type logger struct{}

func (logger) Info(context.Context, string) {}

func logsWithItsOwnLogger(l logger, r *http.Request) {
	_ = background.TrySubmit(r.Context(), "audit", func(ctx context.Context) error {
		l.Info(r.Context(), "audit")
		return ctx.Err()
	})
}

func withHeartbeat(r *http.Request, serve func()) {
	task.NewVoid("heartbeat", func(context.Context) error { return task.Sleep(r.Context(), time.Second) }).Detach(r.Context())
	serve()
}

func servesInACallback(w http.ResponseWriter, r *http.Request) {
	withHeartbeat(r, func() {
		for r.Context().Err() == nil {
			_, _ = w.Write(nil)
		}
	})
}
