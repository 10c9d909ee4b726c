package taskdebug

import (
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// A query is the view that the reader has chosen. It is all in the page's URL, so that it survives a
// reload and can be sent to somebody else.
type query struct {
	typed  string // the filter, as it was typed
	filter filter
	open   items // names, failures, findings and requests
	unfold items // the keys of the groups that show their members
	stacks items // the paths of the groups that show their stacks
}

func parseQuery(values url.Values) query {
	list := func(name string) items {
		return strings.FieldsFunc(values.Get(name), func(r rune) bool { return r == '.' })
	}
	typed := values.Get("filter")
	return query{strings.TrimSpace(plain(typed)), newFilter(typed), list("open"), list("unfold"), list("stacks")}
}

// items are the parts of the page that one parameter lists, with dots between them.
type items []string

func (list items) has(item string) bool {
	return slices.Contains(list, item) || slices.Contains(list, "all")
}

const requestPrefix = "request-"

// item names r in a query.
func (r *Request) item() string { return requestPrefix + strconv.FormatUint(r.id(), 36) }
