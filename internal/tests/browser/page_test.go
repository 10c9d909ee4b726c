// Package browser_test drives taskdebug's page in headless Chromium.
package browser_test

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/taskdebug"
	"github.com/cotask/cotask/task/tasksync"
)

var screenshots = flag.String("screenshots", "", "save pictures of the page in this directory")

func idle(ctx context.Context) error { return task.Sleep(ctx, time.Hour) }

// hang starts 100,000 tasks, among them two that deadlock and one that blocks an executor.
func hang(t *testing.T) (*task.Scope, *taskdebug.Monitor) {
	ctx, monitor := taskdebug.Watch(t.Context())
	s := task.NewScope(ctx, func(string, error) {})
	t.Cleanup(func() { _ = s.Wait(ctx) })

	var accounts, ledger tasksync.Mutex
	bothHoldOne := tasksync.NewLatch(2)
	transfer := func(name string, first, second *tasksync.Mutex) *task.Task[struct{}] {
		return task.NewVoid(name, func(ctx context.Context) error {
			if err := first.Lock(ctx); err != nil {
				return err
			}
			defer first.Unlock()
			bothHoldOne.CountDown()
			if err := bothHoldOne.Wait(ctx); err != nil {
				return err
			}
			if err := second.Lock(ctx); err != nil {
				return err
			}
			second.Unlock()
			return nil
		})
	}
	s.Go("serve transfer", func(ctx context.Context) error {
		return task.Join(ctx, transfer("debit", &accounts, &ledger), transfer("credit", &ledger, &accounts))
	})

	cache, blocking := executor.NewSerial("cache"), make(chan struct{})
	task.NewVoid("refresh cache", func(ctx context.Context) error {
		close(blocking)
		<-ctx.Done()
		return nil
	}).On(cache).Start(s)
	<-blocking
	for range 33_332 {
		s.Go("serve page", func(ctx context.Context) error {
			return task.Join(ctx, task.NewVoid("read cache", idle).On(cache), task.NewVoid("load orders", idle).Timeout(time.Hour))
		})
	}
	return s, monitor
}

func TestAHangAmong100000Tasks(t *testing.T) {
	scope, monitor := hang(t)
	server := httptest.NewServer(monitor)
	defer server.Close()
	b := open(t, server.URL)

	b.until(mainText + `.includes("100000 live tasks") && document.querySelectorAll(".finding").length == 2`)
	findings := evaluate[[]string](b, `[...document.querySelectorAll(".finding")].map(f => f.textContent)`)
	assert.Regexp(t, `waits in lock at browser/page_test.go:\d+ for "debit"`, findings[0])
	assert.Regexp(t, `(?s)task "refresh cache".*browser_test.hang`, findings[1])
	assert.Regexp(t, `33332 ×\s*read cache`, evaluate[string](b, mainText))
	assert.Less(t, evaluate[int](b, `document.querySelectorAll("*").length`), 300, "like siblings are folded")
	assert.Empty(t, evaluate[[]string](b, `performance.getEntriesByType("resource").map(r => r.name).filter(url => !url.startsWith(location.origin))`))
	b.press("load orders", ".stack")
	b.shows("33332 × at browser/page_test.go:")
	b.resize(1280, 860)
	b.picture("tasks")

	scope.Go(`<img src=x onerror="document.title='ran'">`, idle)
	b.shows("<img src=x")
	assert.Zero(t, evaluate[int](b, `document.images.length`))
	assert.Equal(t, "Tasks", evaluate[string](b, `document.title`))
}

// A site is a watched service with its page.
type site struct {
	tab
	watched context.Context
	scope   *task.Scope
	server  *httptest.Server
	mode    atomic.Pointer[http.HandlerFunc] // answers in place of the page
}

const password = "hunter2"

// visit opens the page by a URL with a password, once prepare has started the tasks.
func visit(t *testing.T, prepare func(ctx context.Context, s *task.Scope)) *site {
	t.Parallel()
	ctx, monitor := taskdebug.Watch(t.Context())
	s := &site{watched: ctx, scope: task.NewScope(ctx, func(string, error) {})}
	t.Cleanup(func() { _ = s.scope.Wait(ctx) })
	prepare(ctx, s.scope)
	s.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, given, _ := r.BasicAuth(); given != password {
			w.Header().Set("WWW-Authenticate", `Basic realm="tasks"`)
			w.WriteHeader(http.StatusUnauthorized)
		} else if mode := s.mode.Load(); mode != nil {
			(*mode)(w, r)
		} else {
			monitor.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(s.server.Close)
	s.tab = open(t, strings.Replace(s.server.URL, "//", "//oncall:"+password+"@", 1)+"/debug/tasks")
	return s
}

func start(s *task.Scope, names ...string) {
	for _, name := range names {
		s.Go(name, idle)
	}
}

func numbered(prefix string, n int) (names []string) {
	for i := range n {
		names = append(names, fmt.Sprint(prefix, i))
	}
	return names
}

func fail(ctx context.Context, why string) {
	after := func(name string, d time.Duration, err error) *task.Task[struct{}] {
		return task.NewVoid(name, func(ctx context.Context) error { return cmp.Or(task.Sleep(ctx, d), err) })
	}
	pool := executor.NewSerial("images")
	resize := func(context.Context) error { time.Sleep(25 * time.Millisecond); return nil }
	_, _ = task.NewVoid("serve page", func(ctx context.Context) error {
		return task.Join(ctx,
			task.NewVoid("resize", resize).On(pool), task.NewVoid("resize", resize).On(pool),
			task.NewVoid("download", func(ctx context.Context) error {
				_, err := task.Hedge(ctx, 30*time.Millisecond, after("ask primary", time.Hour, nil), after("ask mirror", 15*time.Millisecond, nil))
				return err
			}),
			after("load orders", 20*time.Millisecond, errors.New(why)).Retry(task.RetryPolicy{MaxAttempts: 3, InitialDelay: 10 * time.Millisecond}),
			after("load user", time.Hour, nil))
	}).Await(ctx)
}

func TestARecentRequestStaysOpenWhileItIsRead(t *testing.T) {
	b := visit(t, func(ctx context.Context, _ *task.Scope) { fail(ctx, "503 Service Unavailable") })
	b.resize(1280, 940)
	b.click(".request .twist")
	for _, want := range []string{"3 attempts", "hedge", `cancelled by "ask mirror"`, `cancelled by "load orders"`} {
		b.shows(want)
	}
	assert.Positive(t, evaluate[float64](b.tab, `document.querySelector("rect.queued").getBoundingClientRect().width`))
	b.resize(375, 1400)
	b.picture("requests-narrow")

	for range 3 {
		fail(b.watched, "a later failure")
	}
	b.until(`document.querySelectorAll(".request").length == 4`)
	assert.Regexp(t, "attempt 2 failed.*503", evaluate[string](b.tab, mainText))
}

func TestThePageSaysWhenItIsStale(t *testing.T) {
	b := visit(t, func(_ context.Context, s *task.Scope) { start(s, numbered("job ", 90)...) })
	b.run(`scrollTo(0, 1000)`)
	const warning = `document.getElementById("trouble")`
	expect := func(text string) {
		t.Helper()
		b.until(fmt.Sprintf(`%s.textContent.includes(%q)`, warning, text))
		assert.True(t, evaluate[bool](b.tab, `{ const box = `+warning+`.getBoundingClientRect(); box.height > 0 && box.top >= 0 && box.bottom < innerHeight }`))
		assert.NotContains(t, evaluate[string](b.tab, `document.documentElement.outerHTML`), password)
	}
	recovers := func() {
		t.Helper()
		b.mode.Store(nil)
		b.until(warning + `.textContent == "" && due - performance.now() <= slowest`)
	}

	frozen, thaw := context.WithCancel(t.Context())
	b.mode.Store(new(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-frozen.Done() })))
	expect("has yet to answer")
	b.picture("stale")
	thaw()
	recovers()

	b.mode.Store(new(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<main>Sign in</main>") })))
	expect("perhaps to sign in")
	assert.Contains(t, evaluate[string](b.tab, mainText), "job 89")
	b.mode.Store(new(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) })))
	expect("status 502")
	assert.Regexp(t, `This is from \d{4}-\d\d-\d\d [\d:]+ UTC`, evaluate[string](b.tab, warning+".textContent"))
	recovers()

	b.click("#live")
	expect("refresh is off")
	b.click("#live")
	b.server.Close()
	expect("does not answer")
}

func TestARefreshDisturbsNothing(t *testing.T) {
	b := visit(t, func(_ context.Context, s *task.Scope) {
		task.NewVoid("hog", func(ctx context.Context) error { <-ctx.Done(); return nil }).On(executor.NewSerial("ui")).Start(s)
		s.Go("parent", func(ctx context.Context) error { return task.Join(ctx, task.NewVoid("hidden child", idle)) })
		// A queued task is listed from the moment it is added, so these rows are in order.
		queue := executor.NewManual()
		for _, name := range numbered("job ", 60) {
			task.NewVoid(name, idle).On(queue).Start(s)
		}
	})
	b.resize(500, 700)
	b.shows("held turn")
	b.click(".finding .twist")
	b.run(`
		window.row = (name) => [...document.querySelectorAll(".name")].find(n => n.textContent == name).closest(".row");
		row("parent").querySelector(".twist").click();
		row("parent").querySelector(".twist").focus();
		document.querySelector("pre").scrollLeft = 40;
		row("job 32").scrollIntoView({block: "center"});
		getSelection().selectAllChildren(row("job 32").querySelectorAll(".detail")[1]);
		window.state = () => JSON.stringify([document.activeElement.closest(".row").querySelector(".name").textContent, document.querySelector("pre").scrollLeft,
			getSelection().toString(), Math.round(row("job 32").getBoundingClientRect().top), ` + mainText + `.includes("hidden child")]);`)
	before := evaluate[string](b.tab, `state()`)
	assert.Regexp(t, `^\["parent",40,"age .*",\d+,false\]$`, before)

	// A second finding comes in above all that.
	task.NewVoid("another hog", func(ctx context.Context) error { <-ctx.Done(); return nil }).On(executor.NewSerial("db")).Start(b.scope)
	b.shows(`task "another hog"`)
	assert.Equal(t, before, evaluate[string](b.tab, `state()`))
	assert.Contains(t, evaluate[string](b.tab, `document.getElementById("trouble").textContent`), "selected text")
}

func TestFilteringAndUnfolding(t *testing.T) {
	const name = `copy "C:\logs"`
	b := visit(t, func(_ context.Context, s *task.Scope) {
		for range 3 {
			s.Go(name, func(ctx context.Context) error { return task.Join(ctx, task.NewVoid("write", idle)) })
		}
		start(s, "hay")
	})
	const names = `[...document.querySelectorAll(".name")].map(n => n.textContent)`
	b.run(`window.notReloaded = true`)
	b.do(chromedp.SendKeys(chromedp.CSS("#filter"), "  "+name+" \r"))
	b.shows("of which 3 match")
	assert.Equal(t, []string{name, "write"}, evaluate[[]string](b.tab, names))
	assert.True(t, evaluate[bool](b.tab, `window.notReloaded && document.activeElement.id == "filter"`))

	b.click("button.count")
	b.until(names + ".length == 7")
	b.click("button.count")
	b.until(names + ".length == 2")

	b.click(`a[data-format="text"]`)
	b.do(chromedp.WaitReady(chromedp.CSS("body > pre")))
	text := evaluate[string](b.tab, `document.body.innerText`)
	assert.Contains(t, text, `3 × "`+name+`"`)
	assert.NotContains(t, text, "hay")
}

func TestADeepTreeIsReadableOnAPhone(t *testing.T) {
	var level func(n int) *task.Task[struct{}]
	level = func(n int) *task.Task[struct{}] {
		return task.NewVoid(fmt.Sprint("level ", n), func(ctx context.Context) error {
			if n == 25 {
				return idle(ctx)
			}
			return task.Join(ctx, level(n+1))
		})
	}
	b := visit(t, func(_ context.Context, s *task.Scope) { level(1).Start(s) })
	b.resize(375, 700)
	b.shows("level 25")
	b.run(`scrollTo(0, 1e6)`)
	b.picture("narrow")
	assert.Greater(t, evaluate[float64](b.tab, `Math.min(...[...document.querySelectorAll(".node > .row")].map(r => r.offsetWidth))`), 200.0)
	assert.LessOrEqual(t, evaluate[int](b.tab, `document.documentElement.scrollWidth`), 375)
}

func TestComingBackToAHiddenTabRaisesNoWarning(t *testing.T) {
	b := visit(t, func(_ context.Context, s *task.Scope) { start(s, "job") })
	b.run(`
		window.warnings = [];
		new MutationObserver(() => warnings.push(trouble.textContent)).observe(trouble, {childList: true, characterData: true, subtree: true});`)
	front, closeFront := chromedp.NewContext(b.ctx, chromedp.WithNewWindow(false))
	defer closeFront()
	tab{t, front}.do(chromedp.Navigate("about:blank"), bringToFront())
	b.until(`document.hidden && performance.now() > due + patience + 1000`)

	start(b.scope, "newcomer")
	b.do(bringToFront())
	b.shows("newcomer")
	assert.Empty(t, evaluate[[]string](b.tab, `warnings`))
}
