package explore

import (
	"fmt"
	"slices"
	"time"
)

// The methods in this file are how package tasktest tells a run what its tasks do. Each is called on the
// goroutine that it tells of.

// A Task is what a report says of one.
type Task struct {
	ID   uint64
	Name string
}

// A Place is where a task or an item is, and what it is about to do there.
type Place struct {
	Task string // empty for an item
	Op   string
	Site fmt.Stringer // gives a file and a line, or nothing
}

func (p Place) point() point { return point{task: p.Task, op: p.Op, site: p.Site} }

type taskWait struct {
	Place
	holder func() (taskID uint64) // may be nil
}

// Begin is for the test's goroutine, before it awaits the test as a task. That safe point is not the test's own.
func (r *Run) Begin() {
	g := r.self()
	g.pause(stop{point: point{op: opStart}})
	g.isBeginning = true
}

// SafePoint is where a running task may be preempted, and where a fault is injected. It reports whether the
// caller is to fail there, and whether the run is long over, so that the caller must exit.
func (r *Run) SafePoint(at Place, deadline time.Time) (fails, mustExit bool) {
	g := r.self()
	if g.isBeginning {
		g.isBeginning = false
		return false, false
	}
	v := g.pause(stop{point: at.point(), kind: safePoint, deadline: deadline})
	return v.fault && r.Faults == Failures, v.over && r.straggles()
}

// Fork returns the function that a task, an item or a callback must call before it begins.
func (r *Run) Fork(at Place) (proceed func()) {
	parent, th := r.self().thread, new(Thread)
	r.mail.post(func() { r.adopt(parent, th) })
	return r.gate(th, at.point())
}

// Sleep returns the function that the caller must call when it wakes from the wait that it is about to begin.
func (r *Run) Sleep(at Place) (proceed func()) {
	p := at.point()
	p.wakes = true
	return r.gate(r.self().thread, p)
}

func (r *Run) gate(th *Thread, at point) func() {
	return func() {
		if !r.isCurrent(th) {
			r.self().pause(stop{point: at, thread: th})
		}
	}
}

func mix(a, b uint32) uint32 {
	mixed := (uint64(a)<<32 | uint64(b)) * golden
	return uint32(mixed>>32) ^ uint32(mixed) //nolint:gosec // a hash
}

// Enter is for a goroutine that begins a task or part of one, and makes it quick to find. It must call
// Leave before it exits, since the runtime reuses a goroutine's identity.
func (r *Run) Enter() {
	g := r.self()
	g.entered++
	if g.entered == 1 && g.state == nil {
		r.entered.put(uint64(r.GoroutineID()), g)
	}
}

// Leave takes back an Enter.
func (r *Run) Leave() {
	g := r.self()
	g.entered--
	if g.entered == 0 && g.state == nil {
		r.entered.remove(uint64(r.GoroutineID()))
	}
}

// Started tells of a task that has begun.
func (r *Run) Started(t Task) {
	g := r.self()
	r.mail.post(func() { g.tasks = append(g.tasks, t) })
}

// Finished tells of a task that has ended.
func (r *Run) Finished(id uint64) {
	g := r.self()
	r.mail.post(func() { g.tasks = slices.DeleteFunc(g.tasks, func(live Task) bool { return live.ID == id }) })
}

// Suspended tells of a wait that begins. If it is for a lock, holder returns the task that has that.
func (r *Run) Suspended(at Place, holder func() (taskID uint64)) {
	g := r.self()
	r.mail.post(func() { g.wait = &taskWait{at, holder} })
}

// Resumed tells that the caller's wait has ended.
func (r *Run) Resumed() {
	g := r.self()
	r.mail.post(func() { g.wait = nil })
}

// Kept tells of a task.Keep, which must be released before the test ends.
func (r *Run) Kept(at Place) (released func()) {
	r.mail.post(func() { r.keeps = append(r.keeps, &at) })
	return func() {
		r.mail.post(func() { r.keeps = slices.DeleteFunc(r.keeps, func(other *Place) bool { return other == &at }) })
	}
}

// Timer tells of something that will happen after d, unless stop is called.
func (r *Run) Timer(d time.Duration) (stop func()) {
	if r.Faults != Timeouts {
		return func() {}
	}
	due := new(time.Now().Add(d))
	r.mail.post(func() { r.timers = append(r.timers, due) })
	return func() {
		r.mail.post(func() { r.timers = slices.DeleteFunc(r.timers, func(other *time.Time) bool { return other == due }) })
	}
}
