package taskdebug_test

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/promise"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/policy"
	"github.com/cotask/cotask/task/service"
	"github.com/cotask/cotask/task/stream"
	"github.com/cotask/cotask/task/taskexec"
	"github.com/cotask/cotask/task/taskhttp"
	"github.com/cotask/cotask/task/tasksync"
)

// The user's functions, which run until they are cancelled.
func userBody(ctx context.Context) error                                { return sleep(ctx) }
func userValue(ctx context.Context) (int, error)                        { return 0, sleep(ctx) }
func userItem(ctx context.Context, _ int) (int, error)                  { return 0, sleep(ctx) }
func userGenerator(ctx context.Context, _ func(int) error) error        { return sleep(ctx) }
func userSink(ctx context.Context, _ *stream.Stream[int]) error         { return sleep(ctx) }
func userFetch(ctx context.Context, _ []int) (map[int]int, error)       { return nil, sleep(ctx) }
func userInner(context.Context, int) (*stream.Stream[int], error)       { return silentStream(), nil }
func userRun(ctx context.Context, ready func()) error                   { ready(); return sleep(ctx) }
func userFailingRun(context.Context, func()) error                      { return errors.New("down") }
func userStop(context.Context) error                                    { return nil }
func userConsume(_ context.Context, stop cancel.Token) error            { return sleep(stop.Context()) }
func userJob(context.Context) error                                     { return nil }
func userHandler(_ http.ResponseWriter, r *http.Request)                { _ = sleep(r.Context()) }
func (userByValue) ServeHTTP(_ http.ResponseWriter, r *http.Request)    { _ = sleep(r.Context()) }
func (*userByPointer) ServeHTTP(_ http.ResponseWriter, r *http.Request) { _ = sleep(r.Context()) }

type (
	userByValue   struct{}
	userByPointer struct{}
)

func silentStream() *stream.Stream[int] { return stream.FromChan(make(chan int)) }

func threeValues() *stream.Stream[int] { return stream.FromSlice([]int{1, 2, 3}) }

func collectAll[T any](ctx context.Context, s *stream.Stream[T]) { _, _ = stream.Collect(ctx, s) }

func serveOnce(ctx context.Context, h http.Handler) {
	h.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil))
}

// A pipeListener accepts the connections that are sent to it, in memory.
type pipeListener struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func newPipeListener() *pipeListener {
	return &pipeListener{conns: make(chan net.Conn, 1), closed: make(chan struct{})}
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Close() error { l.once.Do(func() { close(l.closed) }); return nil }
func (*pipeListener) Addr() net.Addr { return &net.UnixAddr{Name: "memory"} }

// get sends a request, and hangs up on the answer.
func (l *pipeListener) get() {
	client, server := net.Pipe()
	l.conns <- server
	defer client.Close()
	_, _ = client.Write([]byte("GET / HTTP/1.1\r\nHost: memory\r\n\r\n"))
	_, _ = client.Read(make([]byte, 1024))
}

// An idleGRPCServer serves nobody until it is stopped.
type idleGRPCServer struct{ listener net.Listener }

func (s idleGRPCServer) Serve(net.Listener) error { _, err := s.listener.Accept(); return err }
func (s idleGRPCServer) GracefulStop()            { s.Stop() }
func (s idleGRPCServer) Stop()                    { _ = s.listener.Close() }

// A silentTransport never answers.
type silentTransport struct{}

func (silentTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	return nil, sleep(r.Context())
}

// A sourceLog has the source of every task and branch that hooks have been told of, by its name.
type sourceLog struct {
	mu    sync.Mutex
	slots map[string][]string
}

func (l *sourceLog) note(_ context.Context, t promise.Info) {
	file, line := runtime.FuncForPC(t.Body).FileLine(t.Body)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.slots[t.Name] = append(l.slots[t.Name], filepath.Base(filepath.Dir(file))+"/"+filepath.Base(file)+":"+strconv.Itoa(line))
}

func (l *sourceLog) watch(ctx context.Context) context.Context {
	l.slots = map[string][]string{}
	return promise.WithHooks(ctx, promise.Hooks{
		Queue:  l.note,
		Skip:   func(ctx context.Context, t promise.Info, _ error) { l.note(ctx, t) },
		Finish: func(ctx context.Context, t promise.Info, _ error) { l.note(ctx, t) },
		Branch: func(ctx context.Context, t promise.Info) func() { l.note(ctx, t); return nil },
	})
}

func TestEveryTaskHasALineOfTheUsersAsItsSource(t *testing.T) {
	// lines has the name of every task of a feature, with some text from the line that is its source.
	type lines = map[string]string
	part := func(name, text string) lines {
		return lines{"part " + name: text, name: text, "stop " + name: text, "Stop": text}
	}
	for feature, c := range map[string]struct {
		run  func(ctx context.Context)
		want lines
	}{
		"modifiers": {func(ctx context.Context) {
			task.New("t", userValue).Abandon().OrElse(func(error) (int, error) { return 0, nil }).Retry(task.RetryPolicy{MaxAttempts: 2}).AwaitTry(ctx)
		}, lines{"t": "func userValue"}},
		"Scoped": {func(ctx context.Context) {
			_ = task.Scoped(ctx, func(ctx context.Context, s *task.Scope) error {
				s.Go("go", userBody)
				return s.Submit(ctx, "submit", userBody)
			})
		}, lines{"go": "func userBody", "submit": "func userBody"}},
		"task.Map": {func(ctx context.Context) {
			_, _ = task.Map(ctx, "map", 2, []int{1, 2, 3}, userItem)
		}, lines{"map": "func userItem"}},
		"policy.Hedge": {func(ctx context.Context) {
			_, _ = policy.Hedge(ctx, policy.NewBudget(0.1, 10), time.Millisecond, task.New("a", userValue), task.New("b", userValue))
		}, lines{"a": "func userValue", "b": "func userValue"}},

		"Generate": {func(ctx context.Context) {
			collectAll(ctx, stream.Generate("g", userGenerator).ReadAhead(1))
		}, lines{"g": "func userGenerator"}},
		"stream.Map": {func(ctx context.Context) {
			collectAll(ctx, stream.Map("m", 2, threeValues(), userItem))
		}, lines{"m": "func userItem"}},
		"MapUnordered": {func(ctx context.Context) {
			collectAll(ctx, stream.MapUnordered("m", 2, threeValues(), userItem))
		}, lines{"m": "func userItem"}},
		"MapByKey": {func(ctx context.Context) {
			collectAll(ctx, stream.MapByKey("m", 2, threeValues(), strconv.Itoa, userItem))
		}, lines{"m": "func userItem"}},
		"FlatMap": {func(ctx context.Context) {
			collectAll(ctx, stream.FlatMap("f", 2, threeValues(), userInner))
		}, lines{"f": "func userInner"}},
		"Tee": {func(ctx context.Context) {
			_ = stream.Tee(ctx, 1, threeValues(), userSink)
		}, lines{"stream.Tee": "func userSink"}},
		"Batch": {func(ctx context.Context) {
			collectAll(ctx, stream.Batch(2, 0, silentStream()))
		}, lines{"stream.Batch": "stream.Batch("}},
		"Merge": {func(ctx context.Context) {
			collectAll(ctx, stream.Merge(silentStream(), silentStream()))
		}, lines{"stream.Merge": "stream.Merge("}},
		"First": {func(ctx context.Context) {
			collectAll(ctx, stream.First(silentStream(), silentStream()))
		}, lines{"stream.First": "stream.First("}},
		"Zip": {func(ctx context.Context) {
			collectAll(ctx, stream.Zip(silentStream(), silentStream()))
		}, lines{"stream.Zip": "stream.Zip("}},
		"ReadAhead": {func(ctx context.Context) {
			collectAll(ctx, stream.Concat(silentStream()).ReadAhead(1))
		}, lines{"stream.ReadAhead": ".ReadAhead(1)"}},
		"Completed": {func(ctx context.Context) {
			collectAll(ctx, stream.Completed(task.New("t", userValue)))
		}, lines{"stream.Completed": "stream.Completed(", "t": "func userValue"}},
		"CompletedTry": {func(ctx context.Context) {
			collectAll(ctx, stream.CompletedTry(task.New("t", userValue)))
		}, lines{"stream.CompletedTry": "stream.CompletedTry(", "t": "func userValue"}},

		"Batcher": {func(ctx context.Context) {
			_, _ = tasksync.NewBatcher("b", 2, time.Millisecond, userFetch).Get(ctx, 1)
		}, lines{"b": "func userFetch"}},
		"Flight": {func(ctx context.Context) {
			_, _ = new(tasksync.Flight[int, int]).Do(ctx, "f", 1, userValue)
		}, lines{"f": "func userValue"}},
		"Memo": {func(ctx context.Context) {
			_, _ = new(tasksync.Memo[int, int]).Do(ctx, "m", 1, userValue)
		}, lines{"m": "func userValue"}},
		"Lazy": {func(ctx context.Context) {
			_, _ = new(tasksync.Lazy[int]).Get(ctx, "l", userValue)
		}, lines{"l": "func userValue"}},

		"Part": {func(ctx context.Context) {
			_ = service.Run(ctx, service.Part{Name: "p", Run: userRun, Stop: userStop})
		}, lines{"part p": "func userRun", "p": "func userRun", "stop p": "func userStop", "Stop": "func userStop"}},
		"Part with only Stop": {func(ctx context.Context) {
			_ = service.Run(ctx, service.Part{Name: "p", Stop: userStop})
		}, lines{"stop p": "func userStop", "Stop": "func userStop"}},
		"Restart": {func(ctx context.Context) {
			quietly := func(context.Context, int, error) error { return nil }
			_ = service.Run(ctx, service.Part{Name: "p", Run: userFailingRun, Restart: task.RetryPolicy{MaxAttempts: task.NoLimit, OnRetry: quietly}})
		}, lines{"part p": "func userFailingRun", "p": "func userFailingRun", "restart p": "func userFailingRun", "stop p": "func userFailingRun"}},
		"Every": {func(ctx context.Context) {
			_ = service.Run(ctx, service.Every("e", time.Hour, userJob))
		}, lines{"part e": "func userJob", "e": "func userJob", "e round": "func userJob", "stop e": "func userJob", "Stop": "func userJob"}},
		"Consumer": {func(ctx context.Context) {
			_ = service.Run(ctx, service.Consumer("c", userConsume))
		}, lines{"part c": "func userConsume", "c": "func userConsume", "stop c": "func userConsume", "drain": "func userConsume"}},
		"Consumer with Stop": {func(ctx context.Context) {
			consumer := service.Consumer("c", userConsume)
			consumer.Stop = userStop
			_ = service.Run(ctx, consumer)
		}, lines{"part c": "func userConsume", "c": "func userConsume", "stop c": "func userStop", "Stop": "func userStop"}},
		"groups": {func(ctx context.Context) {
			_ = service.Run(ctx, service.Together("g", service.InOrder("o", service.Part{Name: "p", Stop: userStop})))
		}, lines{"start a part of g": "service.Together(", "stop a part of g": "service.Together(", "stop p": "func userStop", "Stop": "func userStop"}},
		"Readiness": {func(ctx context.Context) {
			readiness, _ := service.Readiness(0)
			_ = service.Run(ctx, readiness)
		}, part("readiness", "service.Readiness(")},
		"GRPC": {func(ctx context.Context) {
			listener := newPipeListener()
			_ = service.Run(ctx, service.GRPC("g", idleGRPCServer{listener}, listener))
		}, part("g", "service.GRPC(")},
		"HTTP": {func(ctx context.Context) {
			listener := newPipeListener()
			go listener.get()
			_ = service.Run(ctx, service.HTTP("h", &http.Server{Handler: http.NotFoundHandler(), ReadHeaderTimeout: time.Hour}, listener))
		}, lines{"part h": "service.HTTP(", "h": "service.HTTP(", "stop h": "service.HTTP(", "Stop": "service.HTTP(", "GET": "service.HTTP("}},

		"HandlerFunc": {func(ctx context.Context) {
			mux := http.NewServeMux()
			mux.HandleFunc("/", userHandler)
			serveOnce(ctx, taskhttp.Handler(mux))
		}, lines{"GET /": "func userHandler"}},
		"handler with a pointer receiver": {func(ctx context.Context) {
			serveOnce(ctx, taskhttp.Handler(new(userByPointer)))
		}, lines{"GET": "func (*userByPointer) ServeHTTP"}},
		"handler with a value receiver": {func(ctx context.Context) {
			serveOnce(ctx, taskhttp.Handler(new(userByValue)))
		}, lines{"GET": "func (userByValue) ServeHTTP"}},
		"handler of net/http's": {func(ctx context.Context) {
			serveOnce(ctx, taskhttp.Handler(http.RedirectHandler("/new", http.StatusFound)))
		}, lines{"GET": "taskhttp.Handler("}},
		"handler of cotask's": {func(ctx context.Context) {
			_, probe := service.Readiness(0)
			serveOnce(ctx, taskhttp.Handler(probe))
		}, lines{"GET": "taskhttp.Handler("}},
		"Request": {func(ctx context.Context) {
			client, req := &http.Client{Transport: silentTransport{}}, httptest.NewRequest(http.MethodGet, "http://memory/", nil)
			req.RequestURI = ""
			plain := taskhttp.Request("plain", client, req)
			_, _ = task.All(ctx, plain, taskhttp.RequestOK("ok", client, req))
		}, lines{"plain": "taskhttp.Request(", "ok": "taskhttp.RequestOK("}},

		// A command that is cancelled already is skipped, and needs no real time.
		"taskexec": {func(ctx context.Context) {
			_ = sleep(ctx)
			_ = taskexec.Run(ctx, exec.Command("./run"))
			_, _ = taskexec.Output(ctx, exec.Command("./output"))
		}, lines{"run": "taskexec.Run(", "output": "taskexec.Output("}},
	} {
		for mode, provide := range map[string]func(context.Context) context.Context{
			"untraced": func(ctx context.Context) context.Context { return ctx },
			"traced":   testkit.Traced,
		} {
			t.Run(feature+"/"+mode, func(t *testing.T) {
				watch(t, func(t *testing.T, r *rig) {
					var log sourceLog
					ctx, stop := context.WithCancel(provide(log.watch(r.ctx)))
					var running sync.WaitGroup
					running.Go(func() { c.run(ctx) })
					live := r.after(time.Second).Tasks
					stop()
					running.Wait()
					r.after(time.Second)

					// The tasks that stop a service are too brief for a snapshot, so the log has those.
					log.mu.Lock()
					defer log.mu.Unlock()
					for _, shown := range live {
						assert.Contains(t, log.slots[shown.Name], shown.Defined, "the page's source of %q", shown.Name)
					}
					for name := range c.want {
						assert.Contains(t, log.slots, name)
					}
					for name, slots := range log.slots {
						require.Contains(t, c.want, name)
						for _, slot := range slots {
							require.Contains(t, slot, "taskdebug/sources_test.go:", name)
							assert.Contains(t, lineAt(t, slot), c.want[name], name)
						}
					}
				})
			})
		}
	}
}
