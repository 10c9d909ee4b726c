package taskdebug

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"encoding/json"
	"html/template"
	"io"
	"net/http"
	"sync"

	"github.com/cotask/cotask/internal/sched"
)

var (
	//go:embed page.html
	pageHTML string
	//go:embed page.css
	pageCSS string
	//go:embed page.js
	pageJS string
)

var page = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("page").Funcs(template.FuncMap{
		"css":   func() template.CSS { return template.CSS(pageCSS) }, //nolint:gosec // our own
		"js":    func() template.JS { return template.JS(pageJS) },    //nolint:gosec // our own
		"plain": plain, "plainLines": plainLines, "brief": brief, "stamp": stamp, "number": number, "percent": percent, "change": changeOf, "short": short,
	}).Parse(pageHTML))
})

// policy lets the page run its own style and script, and nothing else.
var policy = sync.OnceValue(func() string {
	hash := func(source string) string {
		sum := sha256.Sum256([]byte(source))
		return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
	}
	return "default-src 'none'; connect-src 'self'; form-action 'self'; img-src data:; style-src " + hash(pageCSS) + "; script-src " + hash(pageJS)
})

// ServeHTTP serves a snapshot of m. You can mount a Monitor at any path. ServeHTTP accepts only GET
// and HEAD requests, and changes nothing in the program.
//
// These query parameters control the response:
//
//   - format is html, text or json. The default is html, a page that refreshes itself.
//   - filter narrows the html and text formats to the entries that mention the parameter's value.
//     The json format ignores the filter.
//   - stacks=all adds the stack of every live task.
//
// The page adds further parameters to its own URL, to record what the reader has opened.
func (m *Monitor) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	m.ignoreRequest()
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		w.Header().Set("Allow", "GET, HEAD")
		http.Error(w, "taskdebug is read-only", http.StatusMethodNotAllowed)
		return
	}
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	q := parseQuery(r.URL.Query())
	snapshot := func() *Snapshot {
		s := m.snapshot(len(q.stacks) > 0)
		m.links.restore(s, q.open)
		return s
	}

	// A write fails only if the client has gone.
	switch r.URL.Query().Get("format") {
	case "json":
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(snapshot())
	case "text":
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		_, _ = io.WriteString(w, snapshot().view(q).text()) //nolint:gosec // it is text/plain, with nosniff
	case "html", "":
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		w.Header().Set("Content-Security-Policy", policy())
		v := snapshot().view(q)
		m.links.offer(v.Requests)
		_ = page().Execute(w, v)
	default:
		http.Error(w, "format must be html, text or json", http.StatusBadRequest)
	}
}

// ignoreRequest leaves the task of the request that this goroutine is serving off the page, if there is one.
func (m *Monitor) ignoreRequest() {
	if s := m.mine.Get(); s != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.top.isOwnPage = s.top.frame.Role == sched.ServerRole
	}
}
