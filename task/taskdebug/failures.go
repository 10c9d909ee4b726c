package taskdebug

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cotask/cotask/internal/failure/errlist"
	"github.com/cotask/cotask/internal/failure/errtree"
	"github.com/cotask/cotask/internal/observe/outcome"
	"github.com/cotask/cotask/trycontainer"
)

// A Failure describes one kind of failure. Two failures are of the same kind if their tasks have
// the same name, their errors have the same type, and their messages are the same apart from
// numbers and IDs. Two panics must also come from the same line.
type Failure struct {
	// Task is the name of the tasks that failed.
	Task string `json:"task"`

	// Type is the class of the error. It has the same value as the error.type attribute of a span.
	Type string `json:"type"`

	// Message is the error's message, with # in place of each number or ID.
	Message string `json:"message"`

	// At is the file:line in your code that panicked. It is empty if the failure is not a panic.
	At string `json:"at,omitempty"`

	// Count is the number of failures of this kind.
	Count int `json:"count"`

	// First and Last are the times of the first and the latest failure of this kind.
	First time.Time `json:"first"`
	Last  time.Time `json:"last"`

	// Example describes one of the failures in detail.
	Example Example `json:"example"`
}

// An Example describes one occurrence of a [Failure] in detail. Once an example is five minutes
// old, the next failure of the same kind replaces it.
type Example struct {
	// Time is when the task failed.
	Time time.Time `json:"time"`

	// Error is the error's message, with its numbers and IDs.
	Error string `json:"error"`

	// Stack is the whole stack of the panic. It is empty if the failure is not a panic.
	Stack string `json:"stack,omitempty"`

	// TraceID is the ID of the task's OpenTelemetry trace, or empty if there is none.
	TraceID string `json:"trace_id,omitempty"`

	// Request is the request that the task was part of. It is nil until that request has ended.
	Request *Request `json:"request,omitempty"`
}

const (
	mostFailureKinds = 200
	mostTraits       = 20 // words that are compared of each message, half from its start and half from its end
)

// failures has the kinds of failure that are kept.
type failures struct {
	mu     sync.Mutex
	kinds  map[failureKey]*failureKind
	traits map[trait]*int // how many of the kinds have each
}

type failureKey struct{ task, errorType, message, at string }

type failureKind struct {
	Failure            // failures.mu guards it
	traitCounts []*int // its entries in failures.traits
}

// A trait is a word at some place in messages of some length. Kinds that share many traits are probably
// one failure, whose message has a varying word that does not look like an id, such as a user's name.
type trait struct {
	task, errorType string
	length, place   int // in words
	word            string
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

// add returns a new kind. x.mu is held.
func (x *failures) add(key failureKey) *failureKind {
	if x.kinds == nil {
		x.kinds, x.traits = map[failureKey]*failureKind{}, map[trait]*int{}
	}
	if len(x.kinds) == mostFailureKinds {
		x.makeRoom()
	}
	kind := &failureKind{Failure: Failure{Task: key.task, Type: key.errorType, Message: key.message, At: key.at}}
	x.kinds[key] = kind
	for _, t := range kind.traits() {
		if x.traits[t] == nil {
			x.traits[t] = new(int)
		}
		*x.traits[t]++
		kind.traitCounts = append(kind.traitCounts, x.traits[t])
	}
	return kind
}

func (k *failureKind) traits() []trait {
	words := strings.Fields(k.Message)
	t := trait{task: withoutIDs(k.Task), errorType: k.Type, length: len(words)}
	traits := []trait{t} // the length alone counts too, in case no word is the same
	if len(words) > mostTraits {
		words = slices.Delete(words, mostTraits/2, len(words)-mostTraits/2)
	}
	for _, word := range words {
		t.place, t.word = t.place+1, word
		traits = append(traits, t)
	}
	return traits
}

// makeRoom drops the kind that has most in common with the others, and in a tie the one that was seen longest
// ago. So in a flood of similar messages, those replace each other, and a rare failure stays.
func (x *failures) makeRoom() {
	var (
		worstKey failureKey
		worst    *failureKind
		most     int
	)
	for key, k := range x.kinds {
		inCommon := 0
		for _, n := range k.traitCounts {
			inCommon += *n - 1
		}
		if worst == nil || inCommon > most || inCommon == most && k.Last.Before(worst.Last) {
			worstKey, worst, most = key, k, inCommon
		}
	}
	delete(x.kinds, worstKey)
	for _, t := range worst.traits() {
		*x.traits[t]--
		if *x.traits[t] == 0 {
			delete(x.traits, t)
		}
	}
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
