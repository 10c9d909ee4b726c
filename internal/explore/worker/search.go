package worker

import (
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cotask/cotask/internal/explore"
)

// A search is over once this many runs for each distinct schedule have shown no new one.
const staleRuns = 50

// search runs the plain schedule, and then drawn ones until one does not pass. It draws at least one.
func search(e *explore.Explorer, s Search, dismissed *atomic.Bool) (reply Reply) {
	deadline, before := time.Now().Add(s.Budget), e.Runs
	defer func() { reply.Runs = e.Runs - before }()

	first := e.Run(nil, explore.Schedule{Chance: uint32(s.Stream)}) //nolint:gosec // it is small
	if first.Failed() || first.Escape != "" || first.Skipped {
		return replyFor(first)
	}
	if first.Choices == 0 && first.Points == 0 && !first.UsedChance {
		return Reply{}
	}

	random, points, seen, memory := rand.New(rand.NewPCG(s.Seed, s.Stream)), first.Points, map[uint32]bool{}, newMemoryGauge()
	for i, lastNew := 0, 0; i == 0 || time.Now().Before(deadline) && !dismissed.Load() && i-lastNew < staleRuns*len(seen); i++ {
		schedule := e.Draw(explore.MixedStrategy(i+int(s.Stream%1024)), s.Seed, s.Stream<<32+uint64(i))
		if points > 0 && random.IntN(4) > 0 {
			schedule.Fault.Point = 1 + random.IntN(points)
		}
		r := e.Run(nil, schedule)
		if r.Failed() || r.Escape != "" {
			reply = replyFor(r)
			reply.Drawn = schedule
			return reply
		}
		if memory.isFull() {
			return Reply{Spent: true, Unsettled: true}
		}
		if digest := r.Digest + uint32(schedule.Fault.Point); !seen[digest] && len(seen) < 1<<20 { //nolint:gosec // a hash
			seen[digest], lastNew = true, i
		}
		points = max(points, r.Points)
	}
	return Reply{}
}

// A memoryGauge notices when what the runs have left behind has grown large.
type memoryGauge struct{ next time.Time }

func newMemoryGauge() *memoryGauge {
	memoryLimit()
	return new(memoryGauge)
}

// memoryLimit is fixed after the first run in a process, which shows what the test needs.
var memoryLimit = sync.OnceValue(func() uint64 { return 3*memoryInUse() + 128<<20 })

func memoryInUse() uint64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.HeapInuse + stats.StackInuse
}

func (m *memoryGauge) isFull() bool {
	if time.Now().Before(m.next) {
		return false
	}
	m.next = time.Now().Add(20 * time.Millisecond)
	return memoryInUse() > memoryLimit()
}
