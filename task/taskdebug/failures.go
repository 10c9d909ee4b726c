package taskdebug

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/cotask/cotask/internal/errlist"
	"github.com/cotask/cotask/internal/errtree"
	"github.com/cotask/cotask/internal/outcome"
	"github.com/cotask/cotask/trycontainer"
)

// A Failure is one kind of failure: the tasks of one name whose errors have the same type, and the
// same message except for numbers and ids. Panics must also have been raised on the same line.
type Failure struct {
	Task    string `json:"task"`
	Type    string `json:"type"`         // as on a span's error.type
	Message string `json:"message"`      // with # for each number or id
	At      string `json:"at,omitempty"` // the file:line in your code that a panic came from

	Count   int       `json:"count"`
	First   time.Time `json:"first"`
	Last    time.Time `json:"last"`
	Example Example   `json:"example"`
}

// An Example is one failure of its kind. A later one takes its place after five minutes.
type Example struct {
	Time    time.Time `json:"time"`
	Error   string    `json:"error"`
	Stack   string    `json:"stack,omitempty"` // all of a panic's
	TraceID string    `json:"trace_id,omitempty"`
	Request *Request  `json:"request,omitempty"` // that the task was part of; nil until that has ended
}

const mostFailureKinds = 200

// failures has the kinds of failure that are kept.
type failures struct {
	mu    sync.Mutex
	kinds map[failureKey]*failureKind
}

type failureKey struct{ task, errorType, message, at string }

type failureKind struct {
	Failure // failures.mu guards it
	family
}

// A family is kinds that may be one, but for a word that does not look like an id, such as a user's name.
type family struct {
	task, errorType string
	words           int
}

// A candidate is going to be the example of its kind once its request has ended.
type candidate struct {
	kind    *failureKind
	example Example
}

// count counts the failure e. It returns a candidate if that kind could do with a better example.
func (x *failures) count(ctx context.Context, e *ending, at time.Time) *candidate {
	text, stack := errlist.Brief(outcome.WithoutStack(e.err)), panicStack(e.err)
	key := failureKey{clip(e.name), clip(outcome.ErrorType(e.kind, e.err)), withoutIDs(text), ""}
	if stack != "" {
		key.at = parseTraceback(stack).site()
	}
	traceID := traceOf(ctx)
	example := func() Example {
		return Example{Time: at, Error: clipTo(text, mostMessage), Stack: stack, TraceID: traceID}
	}

	x.mu.Lock()
	defer x.mu.Unlock()
	kind := x.kinds[key]
	if kind == nil {
		kind = x.add(key)
		kind.First, kind.Example = at, example()
	}
	kind.Count++
	if at.After(kind.Last) {
		kind.Last = at
	}
	if !kind.needsExample(at) {
		return nil
	}
	return &candidate{kind, example()}
}

func (k *failureKind) needsExample(at time.Time) bool {
	return k.Example.Request == nil || at.Sub(k.Example.Time) >= memory
}

// panicStack returns the stack of the first panic in err, or "".
func panicStack(err error) string {
	if p, ok := errtree.Find[*trycontainer.PanicError](err); ok && p != nil {
		return string(p.Stack)
	}
	return ""
}

// add makes room by dropping the stalest kind of the largest family. So a flood of messages that
// all differ drives out its own, and not a rare failure. x.mu is held.
func (x *failures) add(key failureKey) *failureKind {
	if x.kinds == nil {
		x.kinds = map[failureKey]*failureKind{}
	}
	if len(x.kinds) == mostFailureKinds {
		sizes := map[family]int{}
		for _, k := range x.kinds {
			sizes[k.family]++
		}
		var worstKey failureKey
		var worst *failureKind
		for key, k := range x.kinds {
			if worst == nil || cmp.Or(cmp.Compare(sizes[k.family], sizes[worst.family]), worst.Last.Compare(k.Last)) > 0 {
				worstKey, worst = key, k
			}
		}
		delete(x.kinds, worstKey)
	}
	x.kinds[key] = &failureKind{
		Failure{Task: key.task, Type: key.errorType, Message: key.message, At: key.at},
		family{withoutIDs(key.task), key.errorType, strings.Count(key.message, " ")},
	}
	return x.kinds[key]
}

// illustrate gives the candidates their request, which must never change again.
func (x *failures) illustrate(candidates []*candidate, request *Request) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, c := range candidates {
		if c.kind.needsExample(c.example.Time) {
			c.kind.Example = c.example
			c.kind.Example.Request = request
		}
	}
}

// all puts the newest kind first. Its order does not change while the same failures go on.
func (x *failures) all() []Failure {
	x.mu.Lock()
	all := make([]Failure, 0, len(x.kinds))
	for _, k := range x.kinds {
		all = append(all, k.Failure)
	}
	x.mu.Unlock()
	for i := range all {
		if request := all[i].Example.Request; request != nil {
			all[i].Example.Request = new(request.clone())
		}
	}
	slices.SortFunc(all, func(a, b Failure) int {
		return cmp.Or(b.First.Compare(a.First), strings.Compare(a.Task, b.Task), strings.Compare(a.Message, b.Message), strings.Compare(a.Type+a.At, b.Type+b.At))
	})
	return all
}

// withoutIDs puts # for each word that has a digit or an @ in it, such as a count, a duration, an
// IP address, a UUID or an email address. It clips the result.
func withoutIDs(text string) string {
	const mostRead = 4096
	endsWord := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_.@%+", r)
	}
	kept := make([]byte, 0, mostText)
	for rest := text[:min(len(text), mostRead)]; rest != "" && len(kept) <= mostText; {
		length := strings.IndexFunc(rest, endsWord)
		if length < 0 {
			length = len(rest)
		}
		word := rest[:max(length, 1)] // or else one byte of what lies between words
		rest = rest[len(word):]
		if strings.ContainsAny(word, "0123456789@") {
			word = "#"
		}
		kept = append(kept, word...)
	}
	return clip(string(kept))
}
