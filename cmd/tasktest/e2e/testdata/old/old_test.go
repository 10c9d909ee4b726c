// Package old is in a module that has the timers of Go 1.22, and no generics.
package old

import (
	"sync/atomic"
	"testing"
	"time"
)

func TestLostUpdate(t *testing.T) {
	var n int32
	done := make(chan bool)
	increment := func() {
		<-time.After(time.Millisecond)
		atomic.StoreInt32(&n, atomic.LoadInt32(&n)+1)
		done <- true
	}
	go increment()
	go increment()
	<-done
	<-done
	if n != 2 {
		t.Error("an update was lost")
	}
}
