package tasksync_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/tasksync"
)

// Three deposits run at the same time. Each holds the lock while it waits for a slow write, so that
// no deposit is lost.
func Example() {
	var mu tasksync.Mutex
	balance := 0
	deposit := func(ctx context.Context, amount int) (int, error) {
		if err := mu.Lock(ctx); err != nil {
			return 0, err
		}
		defer mu.Unlock()
		newBalance := balance + amount
		if err := task.Sleep(ctx, time.Millisecond); err != nil { // stands in for the write
			return 0, err
		}
		balance = newBalance
		return balance, nil
	}

	_, err := task.Map(context.Background(), "deposit", task.NoLimit, []int{1, 2, 3}, deposit)
	fmt.Println(balance, err)
	// Output: 6 <nil>
}

// A request stops waiting for the lock when its deadline passes.
func ExampleMutex() {
	var mu tasksync.Mutex
	update := func(ctx context.Context) error {
		if err := mu.Lock(ctx); err != nil {
			return err // mu was not locked, so do not unlock it
		}
		defer mu.Unlock()
		return nil
	}

	mu.TryLock() // another request has the lock, and is stuck
	ctx, cancel := context.WithTimeout(context.Background(), time.Millisecond)
	defer cancel()
	fmt.Println(update(ctx))

	mu.Unlock()
	fmt.Println(update(context.Background()))
	// Output:
	// context deadline exceeded
	// <nil>
}

// Locking one account does not hold up work on the others.
func ExampleKeyMutex() {
	var accounts tasksync.KeyMutex[string]
	if err := accounts.Lock(context.Background(), "ada"); err != nil {
		fmt.Println(err)
		return
	}
	defer accounts.Unlock("ada")

	for _, name := range []string{"ada", "bob"} {
		if accounts.TryLock(name) {
			fmt.Println(name, "is free")
			accounts.Unlock(name)
		} else {
			fmt.Println(name, "is busy")
		}
	}
	// Output:
	// ada is busy
	// bob is free
}

// A semaphore with one permit for each megabyte limits the memory that concurrent conversions use.
func ExampleSemaphore() {
	memory := tasksync.NewSemaphore(100)
	convert := func(ctx context.Context, megabytes int64) (string, error) {
		if err := memory.Acquire(ctx, megabytes); err != nil {
			return "", err
		}
		defer memory.Release(megabytes)
		return fmt.Sprintf("%d MB", megabytes), nil
	}

	// The first two images do not fit at the same time, so one may have to wait for the other.
	ctx := context.Background()
	fmt.Println(task.Map(ctx, "convert", task.NoLimit, []int64{70, 60, 10}, convert))

	// This image would never fit, so Acquire fails instead of waiting for ever.
	_, err := convert(ctx, 500)
	fmt.Println(errors.Is(err, tasksync.ErrTooMany))
	// Output:
	// [70 MB 60 MB 10 MB] <nil>
	// true
}

// One task waits until another has warmed up a cache.
func ExampleEvent() {
	var warm tasksync.Event
	err := task.Scoped(context.Background(), func(_ context.Context, s *task.Scope) error {
		s.Go("serve", func(ctx context.Context) error {
			if err := warm.Wait(ctx); err != nil {
				return err
			}
			fmt.Println("serving")
			return nil
		})
		s.Go("warm up", func(context.Context) error {
			fmt.Println("the cache is warm")
			warm.Set()
			return nil
		})
		return nil
	})
	fmt.Println(err)
	// Output:
	// the cache is warm
	// serving
	// <nil>
}

// A task waits until three replicas have connected.
func ExampleCond() {
	var mu tasksync.Mutex
	changed := tasksync.NewCond(&mu)
	connected := 0

	err := task.Scoped(context.Background(), func(ctx context.Context, s *task.Scope) error {
		for range 3 {
			s.Go("connect", func(ctx context.Context) error {
				if err := mu.Lock(ctx); err != nil {
					return err
				}
				defer mu.Unlock()
				connected++
				changed.Broadcast()
				return nil
			})
		}

		if err := mu.Lock(ctx); err != nil {
			return err
		}
		defer mu.Unlock() // Wait returns with mu locked, even after a cancellation
		for connected < 3 {
			if err := changed.Wait(ctx); err != nil {
				return err
			}
		}
		return nil
	})
	fmt.Println(connected, err)
	// Output: 3 <nil>
}

// A producer passes lines to a consumer through a bounded queue, and closes the queue when it is done.
func ExampleQueue() {
	lines := tasksync.NewQueue[string](2)
	err := task.Scoped(context.Background(), func(ctx context.Context, s *task.Scope) error {
		s.Go("produce", func(ctx context.Context) error {
			defer lines.Close(nil)
			for _, line := range []string{"one", "two", "three"} {
				if err := lines.Put(ctx, line); err != nil {
					return err
				}
			}
			return nil
		})

		for {
			line, err := lines.Get(ctx)
			if errors.Is(err, tasksync.ErrClosed) {
				return nil
			}
			if err != nil {
				return err
			}
			fmt.Println(line)
		}
	})
	fmt.Println(err)
	// Output:
	// one
	// two
	// three
	// <nil>
}

// The consumer receives the remaining items first, and then the error that was passed to Close.
func ExampleQueue_Close() {
	var q tasksync.Queue[string]
	_ = q.TryPut("first") // an open, unbounded queue always has room
	q.Close(errors.New("the feed broke"))
	for range 2 {
		item, err := q.Get(context.Background())
		fmt.Printf("%q %v\n", item, err)
	}
	// Output:
	// "first" <nil>
	// "" the feed broke
}

// A cache loads its misses through a Flight, so that concurrent requests for one user cause one query.
func ExampleFlight() {
	var (
		cache   sync.Map
		loads   tasksync.Flight[int, string]
		queries atomic.Int64
	)
	getName := func(ctx context.Context, id int) (string, error) {
		return loads.Do(ctx, "load name", id, func(context.Context) (string, error) {
			// A Flight remembers nothing, so a request that comes after the query needs the cache.
			if name, ok := cache.Load(id); ok {
				return name.(string), nil
			}
			queries.Add(1)
			name := fmt.Sprint("user-", id) // stands in for a slow query
			cache.Store(id, name)
			return name, nil
		})
	}

	fmt.Println(task.Map(context.Background(), "request", task.NoLimit, []int{7, 7, 8, 7}, getName))
	fmt.Println(queries.Load(), "queries")
	// Output:
	// [user-7 user-7 user-8 user-7] <nil>
	// 2 queries
}

// The only client hangs up in the middle of a query. Because of Linger, the query goes on and can
// still fill a cache. Wait lets the program wait for the query before it closes the database.
func ExampleFlight_Wait() {
	loads := tasksync.Flight[int, string]{Linger: time.Minute}
	var databaseAnswers tasksync.Event

	request, hangUp := context.WithCancel(context.Background())
	defer hangUp()
	_, err := loads.Do(request, "load name", 7, func(ctx context.Context) (string, error) {
		hangUp()
		if err := databaseAnswers.Wait(ctx); err != nil {
			return "", err
		}
		fmt.Println("the query has finished")
		return "Ada", nil
	})
	fmt.Println("request:", err)

	databaseAnswers.Set()
	err = loads.Wait(context.Background())
	fmt.Println("shutdown:", err)
	// Output:
	// request: context canceled
	// the query has finished
	// shutdown: <nil>
}

// A Lazy tries again after a failure, and keeps the first success.
func ExampleLazy() {
	loads := 0
	load := func(context.Context) (string, error) {
		loads++
		if loads == 1 {
			return "", errors.New("the config server is not ready")
		}
		return "v1", nil
	}

	var config tasksync.Lazy[string]
	for range 3 {
		version, err := config.Get(context.Background(), "load config", load)
		fmt.Printf("%q %v\n", version, err)
	}
	fmt.Println(loads, "loads")
	// Output:
	// "" the config server is not ready
	// "v1" <nil>
	// "v1" <nil>
	// 2 loads
}

// Two targets depend on "proto", which is built only once.
func ExampleMemo() {
	needs := map[string][]string{
		"app":    {"client", "server"},
		"client": {"proto"},
		"server": {"proto"},
	}

	var built tasksync.Memo[string, string]
	var build func(ctx context.Context, target string) (string, error)
	build = func(ctx context.Context, target string) (string, error) {
		return built.Do(ctx, "build", target, func(ctx context.Context) (string, error) {
			// A limit of 1 builds the dependencies in order, which keeps this output stable.
			if _, err := task.Map(ctx, "build dependencies", 1, needs[target], build); err != nil {
				return "", err
			}
			fmt.Println("compiling", target)
			return target + ".o", nil
		})
	}

	fmt.Println(build(context.Background(), "app"))
	// Output:
	// compiling proto
	// compiling client
	// compiling server
	// compiling app
	// app.o <nil>
}

// A cycle among the keys is an error instead of a deadlock.
func ExampleMemo_cycle() {
	aliasOf := map[string]string{"x": "y", "y": "x"}

	var resolved tasksync.Memo[string, string]
	var resolve func(ctx context.Context, name string) (string, error)
	resolve = func(ctx context.Context, name string) (string, error) {
		return resolved.Do(ctx, "resolve", name, func(ctx context.Context) (string, error) {
			if target, ok := aliasOf[name]; ok {
				return resolve(ctx, target)
			}
			return name, nil
		})
	}

	_, err := resolve(context.Background(), "x")
	fmt.Println(errors.Is(err, tasksync.ErrCycle))
	fmt.Println(err)
	// Output:
	// true
	// tasksync: shared work waits for itself: x -> y -> x
}

// Three concurrent lookups become one query.
func ExampleBatcher() {
	query := func(_ context.Context, ids []int) (map[int]string, error) {
		fmt.Println("one query for", slices.Sorted(slices.Values(ids)))
		return map[int]string{1: "Ada", 2: "Bob", 3: "Cy"}, nil
	}
	// The query starts as soon as the batch has three keys. A real service would choose a larger
	// size and a shorter delay, such as 100 keys and one millisecond.
	names := tasksync.NewBatcher("load names", 3, time.Minute, query)

	fmt.Println(task.Map(context.Background(), "get name", task.NoLimit, []int{1, 2, 3}, names.Get))
	// Output:
	// one query for [1 2 3]
	// [Ada Bob Cy] <nil>
}

// In one batch, the first key has a value, the second has its own error, and the third is missing.
func ExampleKeyErrors() {
	query := func(context.Context, []int) (map[int]string, error) {
		return map[int]string{1: "Ada"}, tasksync.KeyErrors[int]{2: errors.New("access denied")}
	}
	names := tasksync.NewBatcher("load names", 3, time.Minute, query)

	results := task.MapTry(context.Background(), "get name", task.NoLimit, []int{1, 2, 3}, names.Get)
	for _, result := range results {
		name, err := result.Get()
		fmt.Printf("%q %v\n", name, err)
	}
	// Output:
	// "Ada" <nil>
	// "" access denied
	// "" tasksync: the batch has no value for the key "3"
}
