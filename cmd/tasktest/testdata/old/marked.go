//go:build marked

package old

// This file begins with a byte order mark, which go test -cover cannot read.

func _(c chan int) { <-c }
