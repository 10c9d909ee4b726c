//go:build !never
// +build !never

// Package old is from before generics, when all iterations shared a variable.
package old

import "runtime"

func Shared(ch chan int) (addresses []*int, line int) {
	for v := range ch {
		addresses = append(addresses, &v)
	}
	_, _, line, _ = runtime.Caller(0)
	return addresses, line
}
