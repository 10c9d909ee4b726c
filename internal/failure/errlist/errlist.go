// Package errlist combines errors the way the whole library reports them: in order,
// none twice, each with the name of its task, and with a message of bounded length.
package errlist

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"go.uber.org/multierr"

	"github.com/cotask/cotask/internal/failure/errtree"
)

// Shown is how many errors of a list are printed or logged.
const Shown = 10

// A Member is an error and where it came from.
type Member struct {
	Err  error
	Task string // may be empty
	Item int    // of a Map, counted from 1; otherwise 0

	// Real says that Err is a failure, and no echo, under any context further up.
	Real bool
}

// A List is two or more distinct errors, none of them a List.
//
// It keeps the Lists that it was made from, and flattens them only when asked. Otherwise
// an error that gains one member at each of n levels would cost n² to build.
type List struct {
	parts []Member
	head  []Member // the first Shown+1 of the flattened members

	allReal, someReal bool     // of the flattened members
	scores            sync.Map // by *errtree.Query

	once sync.Once
	flat []error
}

// A timeoutList is the List of a task whose own timeout has fired. It is a net.Error.
type timeoutList struct {
	errtree.NetTimeout
	*List
}

// AsTimeout returns a List that is also a net.Error and a timeout.
func AsTimeout(list error) error { return timeoutList{List: asList(list)} }

func asList(err error) *List {
	if timeout, ok := err.(timeoutList); ok {
		return timeout.List
	}
	l, _ := err.(*List)
	return l
}

// IsList reports whether err is several errors that this package has combined.
func IsList(err error) bool { return asList(err) != nil }

// Combine is Of for errors that belong to no task.
func Combine(errs ...error) error {
	members := make([]Member, len(errs))
	for i, err := range errs {
		members[i].Err = err
	}
	return Of(members...)
}

// Of returns nil, the only distinct error among the members, or a *List of them.
// It may change and keep the slice.
func Of(members ...Member) error {
	members = slices.DeleteFunc(members, func(m Member) bool { return m.Err == nil })
	switch {
	case len(members) == 0:
		return nil
	case !slices.ContainsFunc(members[1:], func(m Member) bool { return !errtree.Same(m.Err, members[0].Err) }):
		return members[0].Err
	}
	l := &List{parts: members, head: make([]Member, 0, min(len(members), Shown+1)), allReal: true}
	for _, part := range members {
		inner := asList(part.Err)
		l.allReal = l.allReal && (part.Real || inner != nil && inner.allReal)
		l.someReal = l.someReal || part.Real || inner != nil && inner.someReal
		if inner != nil {
			l.extendHead(part, inner.head...)
		} else {
			l.extendHead(part, part)
		}
	}
	return l
}

func (l *List) extendHead(part Member, members ...Member) {
	for _, m := range members {
		if len(l.head) > Shown {
			return
		}
		if !slices.ContainsFunc(l.head, func(seen Member) bool { return errtree.Same(seen.Err, m.Err) }) {
			l.head = append(l.head, m.within(part))
		}
	}
}

// within gives a member that has no task the one of the part that holds it.
func (m Member) within(part Member) Member {
	if m.Task == "" {
		m.Task, m.Item = part.Task, part.Item
	}
	return m
}

// Without returns err less the members for which drop is true, where an error that is
// not a List is its own only member. It does not ask about those that are Real.
func Without(err error, drop func(error) bool) error { return without(err, drop, true) }

// IsOnly reports whether Without would leave nothing of the List err.
func IsOnly(err error, drop func(error) bool) bool {
	return !asList(err).someReal && Without(err, drop) == nil
}

// WithoutAny is Without, but asks about the Real members too.
func WithoutAny(err error, drop func(error) bool) error { return without(err, drop, false) }

func without(err error, drop func(error) bool, keepReal bool) error {
	l := asList(err)
	switch {
	case l == nil && err != nil && drop(err):
		return nil
	case l == nil || l.allReal && keepReal:
		return err
	}
	parts, changed := slices.Clone(l.parts), false
	for i, part := range parts {
		if !part.Real || !keepReal {
			parts[i].Err = without(part.Err, drop, keepReal)
			changed = changed || !errtree.Same(parts[i].Err, part.Err)
		}
	}
	if !changed {
		return err
	}
	return Of(parts...)
}

// Head returns the members of a List that are printed, or else err alone.
func Head(err error) []error {
	l := asList(err)
	if l == nil {
		return []error{err}
	}
	errs := make([]error, min(len(l.head), Shown))
	for i := range errs {
		errs[i] = l.head[i].Err
	}
	return errs
}

// Brief returns the message of err. For a List it leaves out the count of the members
// that are not printed, which takes a look at them all.
func Brief(err error) string {
	if l := asList(err); l != nil {
		return l.printable(func() string { return "and more" }).Error()
	}
	return errtree.Text(err)
}

// Unwrap returns every member, for errors.Is and multierr.Errors.
func (l *List) Unwrap() []error {
	l.once.Do(func() { l.flat = slices.Clip(l.appendTo(nil, map[any]struct{}{})) })
	return l.flat
}

func (l *List) appendTo(flat []error, seen map[any]struct{}) []error {
	for _, part := range l.parts {
		id := errtree.Identity(part.Err)
		if _, dup := seen[id]; dup {
			continue
		}
		seen[id] = struct{}{}
		if inner := asList(part.Err); inner != nil {
			flat = inner.appendTo(flat, seen)
		} else {
			flat = append(flat, part.Err)
		}
	}
	return flat
}

// Is lets errors.Is find the first member without flattening l.
func (l *List) Is(target error) bool { return errtree.Matches(l.head[0].Err, target) }

// Max implements errtree.Combined.
func (l *List) Max(q *errtree.Query) (highest int64) {
	if known, ok := l.scores.Load(q); ok {
		return known.(int64)
	}
	for _, part := range l.parts {
		highest = max(highest, q.Max(part.Err))
	}
	l.scores.Store(q, highest)
	return highest
}

// ErrorType is that of the first member, for OpenTelemetry.
func (l *List) ErrorType() string { return errtree.Type(l.head[0].Err) }

func (l *List) Error() string { return fmt.Sprint(l) }

// Format prints the first members as multierr does, and counts the rest.
func (l *List) Format(f fmt.State, verb rune) {
	count := func() string { return fmt.Sprintf("and %d more", len(l.Unwrap())-Shown) }
	_, _ = fmt.Fprintf(f, fmt.FormatString(f, verb), l.printable(count))
}

func (l *List) printable(rest func() string) error {
	var shown []error
	for _, m := range l.head[:min(len(l.head), Shown)] {
		shown = append(shown, labelled(m))
	}
	if len(l.head) > Shown {
		shown = append(shown, errors.New(rest()))
	}
	return multierr.Combine(shown...)
}

// labelled prints a Member.
type labelled Member

func (m labelled) Error() string { return m.label(errtree.Text(m.Err)) }

// Format passes %+v on, for errors that carry a stack.
func (m labelled) Format(f fmt.State, verb rune) {
	text := errtree.Text(m.Err)
	if _, detailed := m.Err.(fmt.Formatter); detailed && f.Flag('+') {
		text = errtree.Ask(func() string { return fmt.Sprintf("%+v", m.Err) })
	}
	_, _ = fmt.Fprintf(f, fmt.FormatString(f, verb), m.label(text))
}

func (m labelled) label(text string) string {
	name := fmt.Sprintf("task %q", m.Task)
	switch {
	case m.Item > 0:
		return fmt.Sprintf("%s, item %d: %s", name, m.Item-1, text)
	case m.Task == "" || strings.Contains(text, name):
		return text
	}
	return name + ": " + text
}
