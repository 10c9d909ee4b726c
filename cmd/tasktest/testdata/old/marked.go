package old

// This file begins with a byte order mark.

func _(c chan int) { <-c }
