package browser_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/errgroup"
	"github.com/cotask/cotask/task/stream"
	"github.com/cotask/cotask/task/taskdebug"
	"github.com/cotask/cotask/task/tasksync"
)

// An incident is a watched service on fake time, with its page open in a real browser. The service's
// clock stands still except in a step, so minutes of history take no time to make.
type incident struct {
	tab
	url   string
	steps chan func(ctx context.Context, s *task.Scope)
	done  chan struct{}
}

func onCall(t *testing.T, history func(ctx context.Context, s *task.Scope)) *incident {
	t.Parallel()
	in := &incident{steps: make(chan func(context.Context, *task.Scope)), done: make(chan struct{})}
	var monitor *taskdebug.Monitor
	go func() {
		defer close(in.done)
		synctest.Test(t, func(t *testing.T) {
			ctx, stop := context.WithCancel(t.Context())
			ctx, monitor = taskdebug.Watch(ctx)
			s := task.NewScope(ctx, func(string, error) {})
			for step := range in.steps { // a channel from outside the bubble holds up its clock
				step(ctx, s)
				synctest.Wait()
				in.done <- struct{}{}
			}
			stop()
			_ = s.Wait(context.WithoutCancel(ctx))
		})
	}()
	t.Cleanup(func() { close(in.steps); <-in.done })
	in.step(history)

	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer := httptest.NewRecorder()
		in.step(func(context.Context, *task.Scope) { monitor.ServeHTTP(answer, r) })
		maps.Copy(w.Header(), answer.Header())
		_, _ = answer.Body.WriteTo(w)
	}))
	t.Cleanup(server.Close)
	in.url, in.tab = server.URL, open(t, server.URL)
	return in
}

func (in *incident) step(fn func(ctx context.Context, s *task.Scope)) {
	in.steps <- fn
	<-in.done
}

type body = func(context.Context) error

func taking(name string, d time.Duration, err error) *task.Task[struct{}] {
	return task.NewVoid(name, func(ctx context.Context) error { return errors.Join(task.Sleep(ctx, d), err) })
}

func TestAFunctionOfAZeroGroupOpensIntoItsStack(t *testing.T) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	b := visit(t, func(ctx context.Context, s *task.Scope) {
		context.AfterFunc(ctx, func() { _ = listener.Close() })
		s.Go("serve page", func(ctx context.Context) error {
			var g errgroup.Group
			for i := range 4 {
				g.Go(func() error {
					if i == 0 {
						<-ctx.Done()
						return nil
					}
					socket, err := new(net.Dialer).DialContext(ctx, "tcp", listener.Addr().String())
					if err == nil {
						context.AfterFunc(ctx, func() { _ = socket.Close() })
						_, err = socket.Read(make([]byte, 1))
					}
					return err
				})
			}
			return g.Wait()
		})
	})
	b.until(`/4 ×\s*browser_test/.test(document.querySelector('[data-key="live"] > .node > .below')?.innerText)`)
	b.press("browser_test", ".stack")
	b.until(`/3 × at browser\/incident_test.go:\d+, in net.\(\*conn\).Read/.test(` + mainText + `)`)
	assert.Regexp(t, `1 × at browser/incident_test.go:\d+, in runtime.chanrecv1`, b.text("live"))
	for _, stack := range evaluate[[]string](b.tab, `[...document.querySelectorAll(".stacks pre")].map(pre => pre.innerText)`) {
		assert.Regexp(t, `^\S+browser_test.TestAFunctionOfAZeroGroup`, stack)
	}
	b.picture("stacks")
	b.press("browser_test", ".stack")
	b.hides("net.(*conn).Read")
}

// both takes two things, one after the other.
func both(take1 body, give1 func(), take2 body, give2 func()) body {
	return func(ctx context.Context) error {
		if err := take1(ctx); err != nil {
			return err
		}
		defer give1()
		time.Sleep(time.Millisecond)
		err := take2(ctx)
		if err == nil {
			give2()
		}
		return err
	}
}

func TestCyclesUnderADeadlineAreShownAndKept(t *testing.T) {
	b := onCall(t, func(_ context.Context, s *task.Scope) {
		var accounts, ledger tasksync.Mutex
		var prices tasksync.RWMutex
		pool := tasksync.NewSemaphore(1)
		connect, disconnect := func(ctx context.Context) error { return pool.Acquire(ctx, 1) }, func() { pool.Release(1) }
		for name, request := range map[string]body{
			"debit":   both(accounts.Lock, accounts.Unlock, ledger.Lock, ledger.Unlock),
			"credit":  both(ledger.Lock, ledger.Unlock, accounts.Lock, accounts.Unlock),
			"quote":   both(prices.RLock, prices.RUnlock, connect, disconnect),
			"reprice": both(connect, disconnect, prices.Lock, prices.Unlock),
		} {
			task.NewVoid(name, request).Timeout(5 * time.Second).Start(s)
		}
		time.Sleep(2 * time.Second)
	})
	assert.Regexp(t, `"credit" .* for "debit" .*; a deadline will end it in 3s, at 2000-01-01 00:00:05 UTC`, b.text("findings"))
	assert.Regexp(t, `"quote" \S+ waits in acquire .* "reprice" \S+ which waits in lock`, b.text("findings"))

	b.do(chromedp.SendKeys(chromedp.CSS("#filter"), "debit"))
	b.shows("Findings that the filter hides: 1")
	assert.NotContains(t, b.text("findings"), "reprice")
	b.click(".finding .twist")

	b.step(func(context.Context, *task.Scope) { time.Sleep(time.Hour) })
	b.shows("Findings that are over")
	assert.Regexp(t, `(?s)"credit".*began 2000-01-01 00:00:00 UTC \(1h0m2s ago\).*lasted 5(\.5)?s.*Inside the call at browser/incident_test.go`, b.text("past"))
	assert.NotContains(t, b.text("past"), "reprice")
	b.picture("past")
}

func TestAHeldTurnAmongThousandsShowsTheCulpritsStack(t *testing.T) {
	b := onCall(t, func(_ context.Context, s *task.Scope) {
		serial := executor.NewSerial("ui")
		for i := range 3000 {
			task.NewVoid("render", func(ctx context.Context) error {
				if i == 2999 {
					<-ctx.Done()
				}
				return task.Sleep(ctx, time.Hour)
			}).On(serial).Start(s)
		}
		time.Sleep(2 * time.Second)
	})
	b.click(".finding .twist")
	assert.Regexp(t, `(?s)held turn.*runtime.chanrecv1`, b.text("findings"))
	assert.NotContains(t, b.text("findings"), "task.Sleep")
}

func TestHoldersAtWorkInBlockingAreNoStalledLimit(t *testing.T) {
	b := onCall(t, func(_ context.Context, s *task.Scope) {
		s.Go("import", func(ctx context.Context) error {
			return task.Scoped(ctx, func(_ context.Context, s *task.Scope) error {
				for range 3 {
					s.Go("copy", func(ctx context.Context) error {
						return task.Blocking(ctx, func() error { <-ctx.Done(); return nil })
					})
				}
				return nil
			}, task.Limit(1))
		})
		time.Sleep(time.Minute)
	})
	assert.Regexp(t, `(?s)parked on blocking.*2 ×\s*copy\s+queued`, b.text("live"))
	assert.Contains(t, b.text("findings"), "Nothing looks wrong")
}

func TestTheTasksOfAStreamShowTheUsersSource(t *testing.T) {
	b := onCall(t, func(_ context.Context, s *task.Scope) {
		s.Go("export", func(ctx context.Context) error {
			rows := stream.Map("encode", 2, stream.FromSlice([]int{1, 2}), func(ctx context.Context, n int) (int, error) { return n, idle(ctx) })
			return stream.ForEach(ctx, stream.Batch(10, time.Hour, rows), func(context.Context, []int) error { return nil })
		})
	})
	sources := evaluate[[]string](b.tab, `[...document.querySelectorAll('[data-key="details"] > :last-child')].map(source => source.innerText)`)
	require.GreaterOrEqual(t, len(sources), 3)
	for _, source := range sources {
		assert.Contains(t, source, "browser/incident_test.go:")
	}
}

// trade makes four minutes of requests. In the last, one child is three times as slow, and
// one rare failure comes before two hundred common ones.
func trade(_ context.Context, s *task.Scope) {
	const ms = time.Millisecond
	for i := range 2390 {
		stock, failure := 20*ms, error(nil)
		if i >= 1800 {
			stock *= 3
		}
		if i == 2000 {
			failure = errors.New("card 4242 was charged twice")
		} else if i > 2000 && i <= 2200 {
			failure = fmt.Errorf("order %d: 503 Service Unavailable", i)
		}
		task.NewVoid("POST /checkout", func(ctx context.Context) error {
			if err := task.Join(ctx, taking("load user", 15*ms, nil), taking("check stock", stock, nil)); err != nil {
				return err
			}
			return taking("charge", 80*ms, failure).AwaitTry(ctx).Err()
		}).Start(s)
		time.Sleep(100 * ms)
	}
}

func TestTheSlowChildAndTheRareFailureCanBeFound(t *testing.T) {
	b := onCall(t, trade)
	assert.Regexp(t, `POST /checkout child "check stock" 3.0× as slow\s+10 \(10\)\s+590 \(1799\)\s+201 \(0\)\s`, b.text("names"))
	b.press("POST /checkout", `[data-item^="name-"]`)
	b.shows("Share of its time")
	assert.Regexp(t, `Share of its time\s+check stock 3.0× as slow\s+1 \(1\)\s+59.9ms \(20ms\)\s+43% \(20%\)\s+charge\s`, b.text("names"))

	assert.Regexp(t, `(?s)200 × charge order #: # Service Unavailable.*1 × charge card 4242 was charged twice.*first 2000-01-01 00:03:20 UTC`, b.text("failures"))
	b.run(`[...document.querySelectorAll(".failure")].at(-1).querySelector(".twist").click()`)
	b.shows("Example, from")
	assert.Len(t, evaluate[[]string](b.tab, `[...document.querySelectorAll(".failure .ended")].map(row => row.innerText)`), 4)
	b.resize(1280, 900)
	b.run(`document.querySelector('[data-key="names"]').scrollIntoView()`)
	b.picture("requests")

	for _, width := range []int64{375, 700, 1010} {
		b.resize(width, 1100)
		b.run(`document.querySelector('[data-key="names"]').scrollIntoView()`)
		b.picture(fmt.Sprint("names-", width))
		assert.LessOrEqual(t, evaluate[int64](b.tab, `document.documentElement.scrollWidth`), width)
		assert.Empty(t, evaluate[[]string](b.tab, `[...document.querySelectorAll(".figures :is(td, th)")]
			.filter(cell => cell.scrollWidth > cell.clientWidth || cell.getBoundingClientRect().right > innerWidth).map(cell => cell.innerText)`))
	}
}

func TestAPanicShowsItsWholeStack(t *testing.T) {
	b := onCall(t, func(ctx context.Context, _ *task.Scope) {
		task.NewVoid("serve page", func(context.Context) error { panic("a bug") }).AwaitTry(ctx)
	})
	b.click(".request .twist")
	b.click(".failure .twist")
	b.shows("Example, from")
	for _, section := range []string{"failures", "recent"} {
		assert.Regexp(t, `(?s)TestAPanicShowsItsWholeStack.*created by `, b.text(section))
	}
	b.picture("panic")
}

func TestTheViewIsInTheURL(t *testing.T) {
	request := func(ctx context.Context, why string) {
		task.NewVoid("serve page", func(ctx context.Context) error {
			return task.Join(ctx, taking("load user", time.Millisecond, nil), taking("load orders", time.Second, errors.New(why)))
		}).AwaitTry(ctx)
	}
	b := onCall(t, func(ctx context.Context, s *task.Scope) {
		request(ctx, "the first failure")
		for range 3 {
			s.Go("serve feed", func(ctx context.Context) error { return task.Join(ctx, task.NewVoid("poll", idle)) })
		}
		s.Go("serve file", func(ctx context.Context) error { return task.Join(ctx, task.NewVoid("read", idle)) })
		start(s, "hay")
	})
	const rows = `document.querySelectorAll('[data-key="live"] .node').length`
	b.do(chromedp.SendKeys(chromedp.CSS("#filter"), "serve\r"))
	b.hides("hay")
	b.press("serve file", ".twist")
	b.press("serve file", ".stack")
	b.press("serve feed", ".count")
	b.until(rows + " == 9")
	b.press("serve page", `[data-item^="request-"]`)
	b.step(func(ctx context.Context, _ *task.Scope) {
		for range 10 {
			request(ctx, "a later one")
		}
	})
	isRestored := func(b tab) {
		t.Helper()
		b.shows("a later one")
		assert.Equal(t, "serve", evaluate[string](b, `filter.value`))
		assert.Equal(t, 9, evaluate[int](b, rows))
		assert.Regexp(t, `serve file .*\s+1 × at browser/incident_test.go`, b.text("live"))
		assert.NotRegexp(t, `hay|read parked`, b.text("live"))
		assert.Regexp(t, `(?s)load user.*the first failure`, b.text("recent"))
	}
	b.do(chromedp.Reload())
	isRestored(b.tab)
	isRestored(open(t, b.url+evaluate[string](b.tab, `location.search`)))

	// The filter narrows an open waterfall, and then hides it.
	b.run(`filter.select()`)
	b.do(chromedp.SendKeys(chromedp.CSS("#filter"), " feed\r"))
	b.hides("the first failure")
	b.run(`history.back()`)
	isRestored(b.tab)
	b.run(`filter.value = "load orders"; filter.dispatchEvent(new Event("input"))`)
	b.shows("and 1 that the filter hides")
	assert.NotContains(t, b.text("recent"), "load user")
	b.run(`history.back()`)
	b.shows("serve feed")

	for _, undone := range []string{`!/load user/.test(main.querySelector('[data-key="recent"]').innerText)`, rows + " == 4", `!main.querySelector(".stacks")`,
		`/read parked/.test(main.innerText)`, `filter.value == "" && /hay/.test(main.innerText)`} {
		assert.False(t, evaluate[bool](b.tab, undone), undone)
		b.run(`history.back()`)
		b.until(undone)
	}
}
