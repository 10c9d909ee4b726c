package taskhttp

import (
	"regexp"
	"strings"
	"sync"

	"github.com/cotask/cotask/internal/failure/errtree"
)

// redactURL drops the parts of a URL that carry secrets: user information, the query and
// the fragment. It works on the text, since a redirect's may not parse.
func redactURL(url string) string {
	if end := strings.IndexAny(url, "?#"); end >= 0 {
		url = url[:end]
	}
	scheme, rest, ok := strings.Cut(url, "//")
	authority, _, _ := strings.Cut(rest, "/")
	if at := strings.LastIndex(authority, "@"); ok && at >= 0 {
		return scheme + "//" + rest[at+1:]
	}
	return url
}

// words matches a quoted string, or else a run without spaces or quotes.
var words = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`"(?:[^"\\]|\\.)*"|[^\s"]+`) })

// redactError applies redactURL to each URL in the message of err. A RoundTripper may
// quote the request's, and http.Client quotes a Location that it cannot parse.
func redactError(err error) error {
	const badLocation = "failed to parse Location header" // and then pieces of it
	text := errtree.Text(err)
	clean := badLocation
	if !strings.HasPrefix(text, badLocation) {
		clean = words().ReplaceAllStringFunc(text, redactWord)
	}
	if clean == text {
		return err
	}
	return &redacted{errtree.Wrapper{Err: err}, clean}
}

func redactWord(word string) string {
	if !strings.ContainsAny(word, "/=") {
		return word
	}
	if quoted, ok := strings.CutPrefix(word, `"`); ok {
		return `"` + redactURL(strings.TrimSuffix(quoted, `"`)) + `"`
	}
	return redactURL(word)
}

type redacted struct {
	errtree.Wrapper
	text string
}

func (r *redacted) Error() string { return r.text }

// Timeout is for url.Error, which does not unwrap.
func (r *redacted) Timeout() bool { return errtree.IsTimeout(r.Err) }
