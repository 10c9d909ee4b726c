//go:build race

package bubble

import (
	"runtime"
	"unsafe"
)

func raceDisable()                  { runtime.RaceDisable() }
func raceEnable()                   { runtime.RaceEnable() }
func raceRelease(at unsafe.Pointer) { runtime.RaceReleaseMerge(at) }
func raceAcquire(at unsafe.Pointer) { runtime.RaceAcquire(at) }

// Races returns how many the detector has reported.
func Races() int { return runtime.RaceErrors() }
