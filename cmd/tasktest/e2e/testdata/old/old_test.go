package old

import (
	"testing"
	"time"
)

func TestLostUpdate(t *testing.T) {
	var n int32
	done := make(chan bool)
	increment := func() {
		<-time.After(time.Millisecond)
		Increment(&n)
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
