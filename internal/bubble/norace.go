//go:build !race

package bubble

import "unsafe"

func raceDisable()               {}
func raceEnable()                {}
func raceRelease(unsafe.Pointer) {}
func raceAcquire(unsafe.Pointer) {}

// Races returns how many the detector has reported.
func Races() int { return 0 }
