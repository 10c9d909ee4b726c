package taskdebug

import (
	"slices"
	"sync"
)

// links keeps the requests that a URL of the page may name. Under load, newer requests take the
// place of one in the history before the reader has clicked on it, let alone sent the link to somebody.
type links struct {
	mu     sync.Mutex
	shown  []Request // on the latest pages; the latest last
	opened []Request // by a reader; the latest last
}

const (
	mostShown  = 3 * mostRequests
	mostOpened = 30
)

// offer remembers the requests that a page has shown.
func (l *links) offer(requests []requestView) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, r := range requests {
		l.shown = putLast(l.shown, *r.Request, mostShown)
	}
}

// restore adds to s the requests that the reader has opened, and keeps those for longer.
func (l *links) restore(s *Snapshot, open items) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, r := range slices.Concat(s.Recent, l.shown, l.opened) {
		if !slices.Contains(open, r.item()) {
			continue
		}
		l.opened = putLast(l.opened, r, mostOpened)
		if !slices.ContainsFunc(s.Recent, r.isSame) {
			s.Recent = append(s.Recent, r)
		}
	}
	slices.SortStableFunc(s.Recent, inListOrder)
}

func putLast(requests []Request, r Request, most int) []Request {
	requests = append(slices.DeleteFunc(requests, r.isSame), r)
	return slices.Delete(requests, 0, max(len(requests)-most, 0))
}

func (r *Request) isSame(other Request) bool { return r.id() == other.id() }
