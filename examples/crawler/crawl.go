package main

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"time"

	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/stream"
	"github.com/cotask/cotask/task/taskhttp"
)

// A page is what came of fetching one URL. A broken link does not end the crawl.
type page struct {
	url   *url.URL
	links []*url.URL
	err   error
}

// crawl returns the stream of the pages that can be reached from root, on its host.
//
// The loop feeds its own input: each page's new links go into a pipe, which the
// fetchers read. Only the loop touches seen, so it needs no lock.
func crawl(client *http.Client, root *url.URL, limit int) *stream.Stream[page] {
	return stream.Generate("crawl", func(ctx context.Context, yield func(page) error) error {
		frontier, urls := stream.Pipe[*url.URL](ctx, task.NoLimit)
		seen, unfinished := map[string]bool{}, 0
		visit := func(u *url.URL) {
			// Send fails only when the stream is ending, and ForEach returns why.
			if u.Host == root.Host && !seen[u.String()] && frontier.Send(ctx, u) == nil {
				seen[u.String()] = true
				unfinished++
			}
		}
		visit(root)

		pages := stream.MapUnordered("fetch pages", limit, urls, func(ctx context.Context, u *url.URL) (page, error) {
			return fetch(client, u).Await(ctx)
		})
		return stream.ForEach(ctx, pages, func(_ context.Context, p page) error {
			for _, link := range p.links {
				visit(link)
			}
			unfinished--
			if unfinished == 0 {
				frontier.Close(nil)
			}
			return yield(p)
		})
	})
}

// href is enough for the site in this example. A real crawler needs an HTML parser.
var href = regexp.MustCompile(`href="([^"#]*)`)

func fetch(client *http.Client, u *url.URL) *task.Task[page] {
	return task.New("fetch page", func(ctx context.Context) (page, error) {
		p := page{url: u}
		resp, err := taskhttp.RequestOK("GET", client, &http.Request{Method: http.MethodGet, URL: u}).Await(ctx)
		if err != nil {
			return p, err
		}
		defer resp.Body.Close()
		body, err := io.ReadAll(io.LimitReader(resp.Body, 1<<20))
		for _, match := range href.FindAllSubmatch(body, -1) {
			if link, err := u.Parse(string(match[1])); err == nil {
				p.links = append(p.links, link)
			}
		}
		return p, err
	}).
		Timeout(5 * time.Second).
		Retry(task.RetryPolicy{MaxAttempts: 3}).
		OrElse(func(err error) (page, error) { return page{url: u, err: err}, nil })
}
