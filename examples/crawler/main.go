// Crawler crawls a small site that it serves on loopback, and prints each page as
// soon as it has it.
//
//	crawler [-j N] [-pages N] [-stop N]
//
// It fetches each URL once, a few at a time, and retries those that fail for a
// moment. With -stop it leaves the loop early, which stops the crawl.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"net/http/httptest"
	"net/url"
	"os"
	"os/signal"
)

func main() {
	limit := flag.Int("j", 4, "fetch `N` pages at once")
	size := flag.Int("pages", 40, "serve a site of `N` pages")
	stopAfter := flag.Int("stop", 0, "stop after `N` pages (default never)")
	flag.Parse()
	if *limit < 1 || *size < 1 {
		fmt.Fprintln(os.Stderr, "crawler: -j and -pages must be at least 1")
		os.Exit(2)
	}
	if err := run(os.Stdout, *limit, *size, *stopAfter); err != nil {
		fmt.Fprintln(os.Stderr, "crawler:", err)
		os.Exit(1)
	}
}

func run(out io.Writer, limit, size, stopAfter int) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	server := httptest.NewServer(newSite(size))
	defer server.Close()
	root, err := url.Parse(server.URL + "/page/0")
	if err != nil {
		return err
	}

	count := 0
	for p, err := range crawl(server.Client(), root, limit).All(ctx) {
		switch {
		case err != nil:
			return err
		case p.err != nil:
			fmt.Fprintf(out, "%s is broken: %v\n", p.url.EscapedPath(), p.err)
		default:
			fmt.Fprintf(out, "%s has %d links\n", p.url.EscapedPath(), len(p.links))
		}
		count++
		if count == stopAfter {
			break
		}
	}
	return nil
}
