package other

import "time"

// These only have to compile. Some lack gofmt's spaces on purpose.

func _(c chan int)                       { defer(close)(c) }
func _(p *chan int)                      { if*p<-1;true{} }
func _(t *time.Timer)                    { (*time.Timer).Reset(t, 1) }
func _[C chan int | chan string](c C)    { close(c) }
func _[C interface{ ~chan int | ~[]int; ~[]int }](c C) (n int) { for i, v := range c { n += i + v }; return n }
