//go:build race

package explore

import (
	"runtime"
	"unsafe"
)

func raceDisable()                  { runtime.RaceDisable() }
func raceEnable()                   { runtime.RaceEnable() }
func raceRelease(at unsafe.Pointer) { runtime.RaceReleaseMerge(at) }
func raceAcquire(at unsafe.Pointer) { runtime.RaceAcquire(at) }
func racesReported() int            { return runtime.RaceErrors() }
