package cgo

import (
	"context"
	"testing"

	"github.com/cotask/cotask/task/tasktest"
)

func TestTwo(t *testing.T) {
	tasktest.Explore(t, func(t *testing.T, _ context.Context) {
		ch := make(chan int)
		go Two(ch)
		if <-ch != 2 {
			t.Fail()
		}
	}, tasktest.Runs(20))
}
