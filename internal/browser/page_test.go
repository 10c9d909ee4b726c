// Package browser_test drives taskdebug's page in headless Chromium.
package browser_test

import (
	"context"
	"flag"
	"net/http/httptest"
	"os"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/taskdebug"
	"github.com/cotask/cotask/task/tasksync"
)

var screenshot = flag.String("screenshot", "", "save a picture of the page in this file")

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

// A tab fails the test if an action does.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func open(t *testing.T, url string) tab {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.DisableGPU, chromedp.WindowSize(1280, 720),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true))
	ctx, stop := context.WithTimeout(t.Context(), 3*time.Minute) // chromedp waits for ever
	t.Cleanup(stop)
	ctx, stop = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(stop)
	ctx, stop = chromedp.NewContext(ctx)
	t.Cleanup(stop)
	b := tab{t, ctx}
	b.do(chromedp.Navigate(url))
	return b
}

func (b tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	require.NoError(b.t, chromedp.Do(b.ctx, steps...))
}

func (b tab) until(condition string) {
	b.t.Helper()
	_, err := chromedp.Run(b.ctx, chromedp.Poll[bool](condition, chromedp.WithPollingMutation(), chromedp.WithPollingTimeout(2*time.Minute)))
	require.NoError(b.t, err, condition)
}

func evaluate[T any](b tab, expression string) T {
	b.t.Helper()
	v, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](expression))
	require.NoError(b.t, err)
	return v
}

func TestPage(t *testing.T) {
	const text = `document.querySelector("main").textContent`
	scope, monitor := hang(t)
	server := httptest.NewServer(monitor)
	defer server.Close()
	b := open(t, server.URL)

	b.until(text + `.includes("100000 live tasks") && document.querySelectorAll(".finding").length == 2`)
	findings := evaluate[[]string](b, `[...document.querySelectorAll(".finding")].map(f => f.textContent)`)
	assert.Contains(t, findings[0], `waits in lock for "debit"`)
	assert.Contains(t, findings[1], `task "refresh cache"`)
	assert.Contains(t, evaluate[string](b, text), "33332 × read cache")
	assert.Less(t, evaluate[int](b, `document.querySelectorAll("*").length`), 200, "like siblings are folded")
	assert.Empty(t, evaluate[[]string](b, `performance.getEntriesByType("resource").map(r => r.name).filter(url => !url.startsWith(location.origin))`))
	if *screenshot != "" {
		picture, err := chromedp.Run(b.ctx, chromedp.CaptureScreenshot())
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(*screenshot, picture, 0o600))
	}

	// A refresh brings a new task, whose name is markup, and leaves a closed row closed.
	b.do(chromedp.Click(chromedp.CSS("main > details > summary")))
	scope.Go(`<img src=x onerror="document.title='ran'">`, idle)
	b.until(text + `.includes("<img src=x")`)
	assert.False(t, evaluate[bool](b, `document.querySelector("main > details").open`))
	assert.Zero(t, evaluate[int](b, `document.images.length`))
	assert.Equal(t, "Tasks", evaluate[string](b, `document.title`))

	b.do(chromedp.SendKeys(chromedp.CSS("#filter"), "debit"))
	b.until(text + `.includes("of which 1 match")`)
	assert.Equal(t, []string{"serve transfer", "debit"}, evaluate[[]string](b, `[...document.querySelectorAll(".name")].map(n => n.textContent)`))

	server.Close()
	b.until(`document.getElementById("trouble").textContent.includes("Not up to date")`)
}
