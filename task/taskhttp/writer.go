package taskhttp

import "net/http"

type closeNotifier = http.CloseNotifier //nolint:staticcheck // deprecated, but handlers still ask for it

// writer returns r with just those optional interfaces that the inner writer has, since handlers
// use a type assertion to learn what a connection can do. Go cannot make such a type at run time,
// so each combination is listed.
func (r *recorder) writer() http.ResponseWriter {
	const flushes, hijacks, pushes, notifies = 1, 2, 4, 8
	abilities := 0
	if _, ok := r.inner.(http.Flusher); ok {
		abilities |= flushes
	}
	if canHijack(r.inner) {
		abilities |= hijacks
	}
	pusher, ok := r.inner.(http.Pusher)
	if ok {
		abilities |= pushes
	}
	notifier, ok := r.inner.(closeNotifier)
	if ok {
		abilities |= notifies
	}

	switch abilities {
	case flushes:
		return struct {
			*recorder
			flusher
		}{r, flusher{r}}
	case hijacks:
		return struct {
			*recorder
			hijacker
		}{r, hijacker{r}}
	case flushes | hijacks:
		return struct {
			*recorder
			flusher
			hijacker
		}{r, flusher{r}, hijacker{r}}
	case pushes:
		return struct {
			*recorder
			http.Pusher
		}{r, pusher}
	case flushes | pushes:
		return struct {
			*recorder
			flusher
			http.Pusher
		}{r, flusher{r}, pusher}
	case hijacks | pushes:
		return struct {
			*recorder
			hijacker
			http.Pusher
		}{r, hijacker{r}, pusher}
	case flushes | hijacks | pushes:
		return struct {
			*recorder
			flusher
			hijacker
			http.Pusher
		}{r, flusher{r}, hijacker{r}, pusher}
	case notifies:
		return struct {
			*recorder
			closeNotifier
		}{r, notifier}
	case flushes | notifies:
		return struct {
			*recorder
			flusher
			closeNotifier
		}{r, flusher{r}, notifier}
	case hijacks | notifies:
		return struct {
			*recorder
			hijacker
			closeNotifier
		}{r, hijacker{r}, notifier}
	case flushes | hijacks | notifies:
		return struct {
			*recorder
			flusher
			hijacker
			closeNotifier
		}{r, flusher{r}, hijacker{r}, notifier}
	case pushes | notifies:
		return struct {
			*recorder
			http.Pusher
			closeNotifier
		}{r, pusher, notifier}
	case flushes | pushes | notifies:
		return struct {
			*recorder
			flusher
			http.Pusher
			closeNotifier
		}{r, flusher{r}, pusher, notifier}
	case hijacks | pushes | notifies:
		return struct {
			*recorder
			hijacker
			http.Pusher
			closeNotifier
		}{r, hijacker{r}, pusher, notifier}
	case flushes | hijacks | pushes | notifies:
		return struct {
			*recorder
			flusher
			hijacker
			http.Pusher
			closeNotifier
		}{r, flusher{r}, hijacker{r}, pusher, notifier}
	}
	return r
}

// canHijack reports whether w or a writer that it wraps is an http.Hijacker. An http.ResponseController
// would find that one through Unwrap, and the recorder would never hear of the hijack.
func canHijack(w http.ResponseWriter) bool {
	switch w := w.(type) {
	case http.Hijacker:
		return true
	case interface{ Unwrap() http.ResponseWriter }:
		return canHijack(w.Unwrap())
	}
	return false
}
