package browser_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"
)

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
	_, err := chromedp.Run(b.ctx, chromedp.Poll[bool](condition, chromedp.WithPollingInterval(50*time.Millisecond), chromedp.WithPollingTimeout(time.Minute)))
	require.NoError(b.t, err, condition)
}

func evaluate[T any](b tab, expression string) T {
	b.t.Helper()
	v, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](expression))
	require.NoError(b.t, err)
	return v
}

func (b tab) run(script string) { b.t.Helper(); evaluate[bool](b, "{"+script+"}; true") }

func (b tab) shows(text string) {
	b.t.Helper()
	b.until(fmt.Sprintf("%s.includes(%q)", mainText, text))
}

func (b tab) click(selector string) { b.t.Helper(); b.do(chromedp.Click(chromedp.CSS(selector))) }

func (b tab) resize(width, height int64) { b.t.Helper(); b.do(chromedp.EmulateViewport(width, height)) }

const mainText = `document.querySelector("main").innerText`

func (b tab) picture(name string) {
	if *screenshots != "" {
		picture, err := chromedp.Run(b.ctx, chromedp.CaptureScreenshot())
		require.NoError(b.t, err)
		require.NoError(b.t, os.MkdirAll(*screenshots, 0o750))
		require.NoError(b.t, os.WriteFile(filepath.Join(*screenshots, name+".png"), picture, 0o600))
	}
}

// press clicks a button in the first row that begins with this name.
func (b tab) press(name, button string) {
	b.t.Helper()
	b.run(fmt.Sprintf(`
		const row = [...document.querySelectorAll(".row")].find((row) => row.querySelector("bdi")?.textContent.startsWith(%q) && row.querySelector(%q));
		const button = row.querySelector(%[2]q);
		button.focus();
		button.click();`, name, button))
}

// text returns what can be seen of the section with this key.
func (b tab) text(section string) string {
	b.t.Helper()
	return evaluate[string](b, fmt.Sprintf(`document.querySelector('section[data-key=%q]')?.innerText ?? ""`, section))
}

func (b tab) hides(text string) {
	b.t.Helper()
	b.until(fmt.Sprintf("!%s.includes(%q)", mainText, text))
}

func bringToFront() chromedp.Action[chromedp.Void] {
	return chromedp.Func(func(ctx context.Context, t *chromedp.Target) error {
		_, err := cdp.Call(ctx, t, page.BringToFront, cdp.Empty{})
		return err
	})
}
