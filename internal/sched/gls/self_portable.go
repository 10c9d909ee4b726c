//go:build !(amd64 || arm64) || !gc || purego

package gls

import (
	"bytes"
	"runtime"
	"strconv"
)

// Fast reports whether a goroutine's identity costs about a nanosecond,
// and not microseconds.
const Fast = false

// self returns the number in the "goroutine 12 [running]:" line of a traceback.
func self() uintptr {
	var buf [40]byte
	header := buf[:runtime.Stack(buf[:], false)]
	digits, _, _ := bytes.Cut(bytes.TrimPrefix(header, []byte("goroutine ")), []byte(" "))
	id, err := strconv.ParseUint(string(digits), 10, 64)
	if err != nil {
		panic("cotask: no goroutine number in traceback header " + strconv.Quote(string(header)))
	}
	// Zero marks a free slot, and a 32-bit uintptr can wrap to it.
	return max(uintptr(id), 1)
}

// StackUsed returns zero, since there is no portable way to tell.
func StackUsed() uintptr { return 0 }

// StackSize returns zero too.
func StackSize() int64 { return 0 }
