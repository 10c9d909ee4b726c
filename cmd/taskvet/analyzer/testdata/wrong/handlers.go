package wrong

import (
	"context"
	"log"
	"net/http"
	"time"

	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/taskhttp"
)

type server struct {
	background *task.Scope
	jobs       map[string]*task.Future[int]
}

func (s *server) direct(w http.ResponseWriter, r *http.Request) {
	_ = s.background.Submit(r.Context(), "a", func(ctx context.Context) error {
		log.Print(ctx.Err())
		return task.Sleep(r.Context(), time.Second) // want `uses r.Context\(\), which is cancelled`
	})
	work := func(context.Context) error { return r.Context().Err() } // want "uses r.Context"
	_ = s.background.TrySubmit(r.Context(), "b", work)
	task.New("c", func(context.Context) (int, error) { return load(r.Context()) }).Timeout(time.Second).Detach(r.Context()) // want "uses r.Context"
	t := task.New("d", func(context.Context) (int, error) { return load(r.Context()) })                                     // want "uses r.Context"
	s.jobs["d"], _ = t.TrySubmit(r.Context(), s.background)
	auditTask(r).Detach(r.Context())
}

func (s *server) looping(w http.ResponseWriter, r *http.Request) {
	_ = s.background.TrySubmit(r.Context(), "poll", func(context.Context) error {
		for {
			if err := task.Sleep(r.Context(), time.Second); err != nil { // want "uses r.Context"
				return err
			}
		}
	})
}

func auditTask(req *http.Request) *task.Task[int] {
	return task.New("audit", func(context.Context) (int, error) { return load(req.Context()) }) // want "uses req.Context"
}

func derived(background *task.Scope) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		r = r.WithContext(context.WithValue(r.Context(), 1, 2))
		outer := r.Context()
		outer = context.WithValue(outer, 3, 4)
		_ = background.TrySubmit(outer, "a", func(ctx context.Context) error {
			log.Print(ctx.Err())
			limited, cancel := context.WithTimeout(outer, time.Second)
			defer cancel()
			return task.Sleep(limited, time.Second) // want "uses r.Context"
		})
		_ = background.TrySubmit(outer, "nested", func(ctx context.Context) error {
			return task.Join(ctx, task.NewVoid("inner", func(context.Context) error {
				return task.Sleep(r.Context(), time.Second) // want "uses r.Context"
			}))
		})
	}
}

func outgoing(background *task.Scope, r *http.Request) {
	hook, _ := http.NewRequestWithContext(r.Context(), http.MethodPost, "", nil)
	_ = background.TrySubmit(r.Context(), "hook", func(context.Context) error {
		_, err := http.DefaultClient.Do(hook) // want "uses r.Context"
		return err
	})
	taskhttp.Request("hook", nil, hook).Detach(r.Context()) // want "this request has r.Context" "never closed"
}

func loadFromDB(ctx context.Context) error { return ctx.Err() }

func (s *server) namedLikeALookUp(r *http.Request) {
	_ = s.background.TrySubmit(r.Context(), "a", func(context.Context) error { return loadFromDB(r.Context()) }) // want "uses r.Context"
}
