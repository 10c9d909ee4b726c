// Package optional has tests that fail only under a flag.
package optional

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestSleepsInPlaceOfWaiting(t *testing.T) {
	var ready atomic.Bool
	go ready.Store(true)
	time.Sleep(200 * time.Millisecond)
	if !ready.Load() {
		t.Error("it was not ready")
	}
}

func TestInABubbleASleepIsAWait(t *testing.T) { synctest.Test(t, TestSleepsInPlaceOfWaiting) }

func TestLeavesASender(*testing.T) {
	results := make(chan int)
	go func() { results <- 1 }()
}
