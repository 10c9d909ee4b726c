//go:build unix

package soak_test

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"maps"
	"os/exec"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/remote"
)

var (
	calls  = flag.Int("calls", 5000, "how many calls to make")
	rounds = flag.Int("rounds", 1, "how often to kill, freeze and drain a worker")
)

const stall = time.Minute

// An ending is how a call came back.
type ending struct {
	at   time.Time
	kind string
}

func isIdempotent(id int) bool { return id%3 == 0 }

// ballast makes a burst of 40 large calls in each thousand.
func ballast(id int) []byte {
	if id%1000 < 500 || id%1000 >= 540 {
		return nil
	}
	return bytes.Repeat([]byte{byte(id % 256)}, 300_000) //nolint:gosec // it fits
}

// call cancels every tenth, whose body would otherwise never end.
func call(t *testing.T, c *remote.Cluster, id int) ending {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	d, j := once, job{id, time.Duration(id%20) * time.Millisecond, ballast(id)}
	if isIdempotent(id) {
		d = again
	}
	if id%10 == 0 {
		j.Nap = time.Hour
		defer time.AfterFunc(time.Duration(id%47)*time.Millisecond, stop).Stop()
	}
	v, err := d.Task(c, j).Await(ctx)
	e := ending{at: time.Now()}
	switch {
	case err == nil:
		e.kind = "succeeded"
		assert.Equal(t, 2*id, v.ID)
		assert.True(t, bytes.Equal(j.Ballast, v.Ballast))
	case errors.Is(err, remote.ErrWorkerLost):
		e.kind = "lost"
	case !cancel.Is(ctx, err):
		t.Errorf("call %d: %v", id, err)
	case errors.Is(err, task.ErrNotStarted):
		e.kind = "withdrawn"
	default:
		e.kind = "cancelled"
	}
	return e
}

func TestTheRulesHoldWhileProcessesAreKilledAndFrozen(t *testing.T) {
	r := newRig(t)
	const megabit = 125_000
	conn, c, err := join(r.slowURLs(100 * megabit))
	require.NoError(t, err)
	defer conn.Close()
	r.js, _ = jetstream.New(conn)
	// The last worker meets no trouble but its link.
	workers := []*exec.Cmd{r.start("worker", r.urls), r.start("worker", r.urls), r.start("worker", r.urls), r.start("worker", r.slowURLs(20*megabit))}
	r.await("the workers", func() bool { s := r.stream(); return s != nil && s.State.Consumers == 2 })
	require.Equal(t, 3, r.stream().Config.Replicas)

	killed, frozen := map[int]bool{}, map[int]bool{}
	var callerKilled time.Time
	drain := func(worker *exec.Cmd) {
		require.NoError(t, worker.Process.Signal(syscall.SIGTERM))
		require.NoError(t, worker.Wait(), "a worker has failed, or left a goroutine")
	}
	var troubles []func()
	for range *rounds {
		troubles = append(troubles, func() {
			require.NoError(t, workers[0].Process.Kill())
			killed[workers[0].Process.Pid], workers[0] = true, r.start("worker", r.urls)
		}, func() {
			worker := workers[1].Process
			frozen[worker.Pid] = true
			require.NoError(t, worker.Signal(syscall.SIGSTOP))
			time.AfterFunc(lease*3/2, func() { _ = worker.Signal(syscall.SIGCONT) })
		}, func() {
			drain(workers[2])
			workers[2] = r.start("worker", r.urls)
		})
	}
	troubles = slices.Insert(troubles, len(troubles)/2+1, func() {
		var leader string
		r.await("a leader", func() bool {
			if s := r.stream(); s != nil {
				leader = s.Cluster.Leader
			}
			return leader != ""
		})
		require.NoError(t, r.servers[leader].Process.Kill())
	})
	troubles = append(troubles, func() {
		victim := r.start("caller", r.urls)
		r.await("its bodies", func() bool { return slices.Min(slices.Collect(maps.Keys(r.bodies()))) < 0 })
		require.NoError(t, victim.Process.Kill())
		callerKilled = time.Now()
	})

	// Each trouble comes after its share of the calls, and the next share waits for it.
	endings, ids, start := make([]ending, *calls), make(chan int), time.Now()
	var callers sync.WaitGroup
	for range 200 {
		callers.Go(func() {
			for id := range ids {
				endings[id] = call(t, c, id)
			}
		})
	}
	share := *calls / (len(troubles) + 1)
	for id := range *calls {
		select {
		case ids <- id:
		case <-time.After(stall):
			t.Fatalf("no call has ended for %v, after %d troubles:\n%s", stall, id/share, r.describe())
		}
		if id%share == share-1 && id/share < len(troubles) {
			troubles[id/share]()
		}
	}
	close(ids)
	callers.Wait()
	took := time.Since(start)
	r.await("an empty stream", func() bool { s := r.stream(); return s != nil && s.State.Msgs == 0 })
	for _, worker := range workers {
		drain(worker)
	}

	counts := map[string]int{}
	bodies := r.bodies()
	for id, runs := range bodies {
		for _, b := range runs {
			switch {
			case b.ended.IsZero():
				assert.True(t, killed[b.worker], "the body of call %d never ended", id)
			case frozen[b.worker] && (id < 0 || endings[id].kind == "lost" || isIdempotent(id)):
			case id < 0:
				counts["orphans"]++
				assert.Less(t, b.ended.Sub(callerKilled), lease, "an orphan has lasted too long")
			default:
				assert.True(t, b.ended.Before(endings[id].at), "the body of call %d has outlived it", id)
			}
		}
	}
	for id, e := range endings {
		least, most := 0, 1
		counts[e.kind]++
		switch {
		case e.kind == "withdrawn":
			most = 0
		case isIdempotent(id):
			most = 3
		}
		if e.kind == "succeeded" {
			least = 1
		}
		if runs := len(bodies[id]); runs < least || runs > most {
			t.Errorf("call %d has %s, and has run %d times", id, e.kind, runs)
		} else if runs > 1 {
			counts["run again"]++
		}
	}
	t.Logf("%d calls in %v: %v", *calls, took.Round(time.Second), counts)
	assert.Greater(t, counts["succeeded"], *calls*8/10)
	assert.NotZero(t, counts["lost"]+counts["run again"], "no trouble has hit a call")
}
