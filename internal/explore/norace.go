//go:build !race

package explore

import "unsafe"

func raceDisable()               {}
func raceEnable()                {}
func raceRelease(unsafe.Pointer) {}
func raceAcquire(unsafe.Pointer) {}
func racesReported() int         { return 0 }
