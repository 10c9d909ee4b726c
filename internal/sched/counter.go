package sched

import "sync/atomic"

// A hiddenCounter is a number that unrelated tasks share. The race detector takes any atomic
// operation for synchronisation, so a plain atomic would hide real races between those tasks.
type hiddenCounter struct{ n atomic.Int64 }

func (c *hiddenCounter) load() int64 {
	raceDisable()
	defer raceEnable()
	return c.n.Load()
}

func (c *hiddenCounter) add(delta int64) int64 {
	raceDisable()
	defer raceEnable()
	return c.n.Add(delta)
}
