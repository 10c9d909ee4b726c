package cgo

// static int two(void) { return 2; }
import "C"

func Two(ch chan int) { ch <- int(C.two()) }
