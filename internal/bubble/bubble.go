// Package bubble joins instrumented code to the run of tasktest that its goroutine is in.
//
// A run lets one goroutine go at a time. If the race detector saw those hand-offs, it would take
// every access to be ordered. So all that is here is hidden from it, except that what a goroutine
// did before a Post happens before the Drain. The scheduler may therefore read what goroutines wrote,
// and they must learn of its state only through Hide.
package bubble

import (
	"bytes"
	"reflect"
	"runtime"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/cotask/cotask/internal/gls"
)

// A Run is the scheduler of one bubble, as instrumented code sees it. The op names what the
// goroutine g is about to do.
type Run interface {
	// Pass is a point where the scheduler may switch, cancel or time out.
	Pass(g *Goroutine, op string)

	// Block is Pass, and then calls do, which may block. That is a select if it has several
	// cases, and is told which to try first.
	Block(g *Goroutine, op string, cases int, do func(first int))

	// Acquire takes a lock, and reports whether it has. It has unless wait is false.
	Acquire(g *Goroutine, op string, l Lock, wait bool) bool
	Release(g *Goroutine, l Lock)

	// Listen joins the waiters for cond, and returns the function that waits for a Notify.
	Listen(g *Goroutine, cond any) (wait func())
	Notify(cond any, all bool)

	// Spawn returns the function through which a goroutine that is yet to start must run.
	Spawn() func(body func())

	// Timer tells of something that will happen after d, or every d, until stop is called.
	Timer(d time.Duration, ticks bool) (stop func())
}

// A Lock is one way of locking one thing.
type Lock struct {
	Key    any // the same for every way
	Shared bool

	// These are nil unless there is a real lock. TryUnlock reports false, and does nothing, if that is not held.
	Try       func() bool
	TryUnlock func() bool
}

// A Goroutine is one that is in a run. Only that goroutine touches its fields.
type Goroutine struct {
	Run    Run
	Number uintptr // the runtime's; zero if it was not needed
	Thread any     // for the Run
	Cases  []Case  // of the selects whose operands it is evaluating

	entered int
}

// A Case is one of a select.
type Case struct {
	reflect.SelectCase
	Choose func(received reflect.Value, ok bool)
}

var (
	open    atomic.Int64 // runs; while there is none, Current costs one load
	bubbles table        // of *member, by synctest's number
	entered table        // of *Goroutine, by gls.ID
)

// A member is a run, with the goroutines that were found in its bubble.
type member struct {
	run   Run
	found table // of *Goroutine, by number
}

// Open makes run that of the caller's bubble, until the returned function is called.
func Open(run Run) (number uintptr, closeRun func()) {
	_, number = identify()
	bubbles.put(number, &member{run: run})
	Hide(func() { open.Add(1) })
	return number, func() {
		bubbles.remove(number)
		Hide(func() { open.Add(-1) })
	}
}

// Current returns the calling goroutine, or nil unless it is in a run.
func Current() *Goroutine {
	if open.Load() == 0 {
		return nil
	}
	return find()
}

func find() *Goroutine {
	if g, ok := entered.get(gls.ID()).(*Goroutine); ok {
		return g
	}
	if now := time.Now(); now != now.Round(0) { // only a bubble's clock has no monotonic reading
		return nil
	}
	number, bubble := identify()
	m, ok := bubbles.get(bubble).(*member)
	if !ok {
		return nil
	}
	g, ok := m.found.get(number).(*Goroutine)
	if !ok {
		g = &Goroutine{Run: m.run, Number: number}
		m.found.put(number, g)
	}
	return g
}

// Enter makes g, which is the caller, quick to find. The runtime reuses a goroutine's identity, so it
// must call Leave as often before it exits.
func (g *Goroutine) Enter() {
	g.entered++
	if g.entered == 1 {
		entered.put(gls.ID(), g)
	}
}

// Leave takes back an Enter.
func (g *Goroutine) Leave() {
	g.entered--
	if g.entered == 0 {
		entered.remove(gls.ID())
	}
}

// identify reads "goroutine 18 [running, synctest bubble 2]:", which is the only way to tell.
func identify() (goroutine, bubble uintptr) {
	var buf [160]byte
	header, _, _ := bytes.Cut(buf[:runtime.Stack(buf[:], false)], []byte("\n"))
	return numberAfter(header, "goroutine "), numberAfter(header, "synctest bubble ")
}

func numberAfter(text []byte, label string) uintptr {
	_, rest, _ := bytes.Cut(text, []byte(label))
	n, _ := strconv.ParseUint(string(rest[:len(rest)-len(bytes.TrimLeft(rest, "0123456789"))]), 10, 64)
	return uintptr(n)
}
