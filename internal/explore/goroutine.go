package explore

import (
	"bytes"
	"fmt"
	"runtime"
	"strconv"
	"time"
)

// The functions in this file run on the goroutines under test.

// A Goroutine is one that is in a run.
type Goroutine struct {
	// These are set before the loop hears of the goroutine.
	run    *Run
	state  patchedGoroutine // nil without the command
	order  uint64           // among the goroutines that the loop hears of together
	origin uintptr          // where it was started, if that is known
	own    Thread           // what it runs until it is given another
	resume chan struct{}    // nil under the command

	// These are the goroutine's own. The loop reads stop while the goroutine is paused.
	thread      *Thread
	stop        stop
	arrival     letter
	entered     int
	isBeginning bool // see Begin

	// These are the loop's.
	ordinal int // among the goroutines that reports call by a number
	index   int // in Run.goroutines
	paused  bool
	verdict verdict // which the goroutine reads once it is resumed
	tasks   []Task
	wait    *taskWait
}

// A Thread is what the scheduler picks: a plain goroutine, or what a goroutine does for one task or item
// and the tasks that it awaits. Only the loop touches the fields.
type Thread struct {
	id       uint32 // stays the same in another schedule
	number   int    // its rank by age
	children uint32
	task     string     // that it was last seen in
	on       *Goroutine // where it was last seen

	progress  int // see progressAfterStep
	since     int // the step at which it became ready
	yields    bool
	spare     bool // see opSpare
	overtaken bool // by a timer, so that in the plain order what that wakes goes first
	cycle     int  // how many selects it has passed
	priority  float64
}

// progressAfterStep is for a thread that is ready. Progress measures how far it has come in a way that
// means the same in another schedule. So it rises to the next even number at a point. It is only made odd
// where the thread wakes or a select has a choice, since those depend on the schedule.
func (th *Thread) progressAfterStep() int {
	if at := &th.on.stop; at.wakes || at.kind == choosing {
		return th.progress | 1
	}
	return th.progress&^1 + 2
}

// A point is a place in a task or a plain goroutine.
type point struct {
	task  string
	op    string
	wakes bool
	pc    uintptr      // as the runtime reports it
	site  fmt.Stringer // as package tasktest does
}

// The operations that the scheduler treats specially. They are values of promise.Op too.
const (
	opStart = "start"
	opYield = "yield"

	// A spare is a goroutine on its way to a combinator's tasks, and runs none of the user's code. If it
	// goes first, every task gets a goroutine and any can be the next to begin. So only the random strategy
	// holds it back. Then tasks share goroutines, as quick ones do in production.
	opSpare    = "spare"
	opCallback = "callback"
)

// A stop is one pause of a thread.
type stop struct {
	point
	thread   *Thread
	kind     stopKind
	cases    int       // of a select, that are ready
	deadline time.Time // of the context at a safe point
}

type stopKind uint8

const (
	gate      stopKind = iota // a thread begins or wakes
	safePoint                 // of a task
	operation                 // of plain Go
	passing                   // a goroutine begins or wakes, and goes on to its next stop without a step
	choosing                  // a select needs one of its cases chosen
	settling                  // a goroutine waits until no other can run
)

// A verdict is how a thread is to go on.
type verdict struct {
	over   bool // the run has ended, and the thread only has to unwind
	fault  bool
	chosen int
}

func (r *Run) newGoroutine(id uint32, order uint64) *Goroutine {
	g := &Goroutine{run: r, order: order, own: Thread{id: id}}
	g.thread, g.arrival.stopped = &g.own, g
	return g
}

// pause blocks until the thread at the stop is picked. g runs that thread from now on.
//
//go:norace
func (g *Goroutine) pause(at stop) verdict {
	if at.thread == nil {
		at.thread = g.thread
	}
	g.thread, g.stop = at.thread, at
	v := verdict{over: true}
	if g.run.mail.send(&g.arrival, true) {
		raceDisable()
		if g.state != nil {
			g.state.Pause()
		} else {
			<-g.resume
		}
		raceEnable()
		v = g.verdict
	}
	if v.fault && g.run.Faults == Cancellations {
		g.run.Cancel(true)
	}
	return v
}

// stopAt is pause for plain Go, which cannot be told to give up. So a goroutine that goes on for too long
// after the run is left blocked.
func (g *Goroutine) stopAt(at stop) verdict {
	v := g.pause(at)
	if v.over && (g.run.isUnchanged() && g.run.runtime.Escape() == "" || g.run.straggles()) {
		select {}
	}
	return v
}

// straggles counts a point that is passed after the run, and reports whether that is one too many.
func (r *Run) straggles() (too bool) {
	const most = 10_000
	hide(func() { too = r.stragglers.Add(1) > most })
	return too
}

// self returns the calling goroutine.
func (r *Run) self() *Goroutine {
	if r.runtime != nil {
		if g, ok := r.runtime.Self().(*Goroutine); ok {
			return g
		}
	}
	if g := r.entered.get(uint64(r.GoroutineID())); g != nil {
		return g
	}
	number, _ := identify()
	g := r.found.get(number)
	if g == nil {
		g = r.newGoroutine(0, number)
		g.resume = make(chan struct{}, 1)
		r.found.put(number, g)
		r.mail.post(func() { r.born(g) })
	}
	return g
}

// identify reads "goroutine 18 [running, synctest bubble 2]:", which without the command is the only way to tell.
func identify() (goroutine, bubble uint64) {
	var buf [160]byte
	header, _, _ := bytes.Cut(buf[:runtime.Stack(buf[:], false)], []byte("\n"))
	return numberAfter(header, "goroutine "), numberAfter(header, "synctest bubble ")
}

func numberAfter(text []byte, label string) uint64 {
	_, rest, _ := bytes.Cut(text, []byte(label))
	n, _ := strconv.ParseUint(string(rest[:len(rest)-len(bytes.TrimLeft(rest, "0123456789"))]), 10, 64)
	return n
}
