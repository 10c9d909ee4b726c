package main

import (
	"fmt"
	"net/http"
	"strconv"
	"sync"
)

// newSite returns a site of the given number of pages, which link to each other in
// cycles. Every fifth fails the first time, and one link is dead.
func newSite(size int) http.Handler {
	var asked sync.Map
	mux := http.NewServeMux()
	mux.HandleFunc("GET /page/{n}", func(w http.ResponseWriter, r *http.Request) {
		n, err := strconv.Atoi(r.PathValue("n"))
		if err != nil || n < 0 || n >= size {
			http.NotFound(w, r)
			return
		}
		if _, again := asked.LoadOrStore(n, nil); n%5 == 4 && !again {
			w.Header().Set("Retry-After", "0")
			http.Error(w, "warming up", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintf(w, `<a href="%d">left</a> <a href="/page/%d#top">right</a> <a href="0">home</a> <a href="missing">old</a>`,
			(2*n+1)%size, (2*n+2)%size)
	})
	return mux
}
