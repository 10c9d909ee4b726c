package gls

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestEachGoroutineSeesOnlyItsOwnValue(t *testing.T) {
	const goroutines = 4 << slotBits // so that slots are shared
	var table Table[int]
	var set, finished sync.WaitGroup
	set.Add(goroutines)
	for i := range goroutines {
		finished.Go(func() {
			assert.Nil(t, table.Get())
			table.Set(&i)
			set.Done()
			set.Wait()
			assert.Same(t, &i, table.Get())
			table.Clear()
			assert.Nil(t, table.Get())
		})
	}
	finished.Wait()
	for i := range table.slots {
		assert.Zero(t, table.slots[i].owner.Load())
		assert.Zero(t, table.slots[i].spills.Load())
		for id := range table.slots[i].spilled.Range {
			t.Errorf("goroutine %v is still in the table", id)
		}
	}
}
