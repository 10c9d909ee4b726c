// Crawler shows how to build a web crawler from a stream. It serves a small site on the loopback
// interface, crawls that site, and prints a line for each page as soon as the page has been
// fetched.
//
// Usage, from the root of the repository:
//
//	go run ./examples/crawler [-j N] [-pages N] [-stop N]
//
// The flags are:
//
//	-j N
//		Fetch up to N pages at once. The default is 4.
//	-pages N
//		Serve a site of N pages. The default is 40.
//	-stop N
//		Break out of the loop over the results after N pages, which stops the whole crawl.
//
// The crawler visits each URL once, and retries a request that fails temporarily. A page that
// cannot be fetched is reported as broken, and the crawl goes on.
//
// Start reading at crawl.go.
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
