package executor_test

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"runtime"
	"sync"
	"time"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/safepoint"
	"github.com/cotask/cotask/task"
)

// One executor limits the CPU-heavy work of the whole program, however many tasks are started.
func Example() {
	cpu := executor.NewParallel("cpu", runtime.GOMAXPROCS(0))
	checksum := func(data string) *task.Task[string] {
		return task.New("checksum", func(context.Context) (string, error) {
			sum := sha256.Sum256([]byte(data))
			return hex.EncodeToString(sum[:4]), nil
		}).On(cpu)
	}
	fmt.Println(task.All(context.Background(), checksum("a"), checksum("b"), checksum("c")))
	// Output: [ca978112 3e23e816 2e7d2c03] <nil>
}

// Tasks on a serial executor need no lock for what they share, as long as they
// do not wait in the middle of an update.
func ExampleNewSerial() {
	serial := executor.NewSerial("counter")
	count := 0

	tasks := make([]*task.Task[struct{}], 100)
	for i := range tasks {
		tasks[i] = task.NewVoid("increment", func(context.Context) error {
			count++
			return nil
		}).On(serial)
	}
	_, err := task.All(context.Background(), tasks...)
	fmt.Println(count, err)
	// Output: 100 <nil>
}

// The request runs before the report, although the report has been in the queue for longer.
func ExampleNewPriority() {
	levels := executor.NewPriority("cpu", 1, 2)
	interactive, bulk := levels[0], levels[1]
	work := func(name string) *task.Task[struct{}] {
		return task.NewVoid(name, func(context.Context) error {
			fmt.Println(name)
			return nil
		})
	}

	// This task has the only turn until it waits in Join, so both tasks have to queue.
	_, err := task.NewVoid("dispatch", func(ctx context.Context) error {
		return task.Join(ctx, work("report").On(bulk), work("request").On(interactive))
	}).On(interactive).Await(context.Background())
	fmt.Println(err)
	// Output:
	// request
	// report
	// <nil>
}

// Stats tells how busy an executor is, for example for a metric or a debug page.
func ExampleQueue_Stats() {
	cpu := executor.NewParallel("cpu", 1)
	look := func() *task.Task[executor.Stats] {
		return task.New("look", func(context.Context) (executor.Stats, error) {
			return cpu.Stats(), nil
		})
	}
	stats, err := task.New("batch", func(ctx context.Context) ([]executor.Stats, error) {
		return task.All(ctx, look(), look(), look())
	}).On(cpu).Await(context.Background())
	fmt.Printf("%+v %v\n", stats, err)
	// Output: [{Running:1 Queued:2} {Running:1 Queued:1} {Running:1 Queued:0}] <nil>
}

// The tasks run only during Drain. Each takes two turns, because Yield sends it to the back of the
// queue.
func ExampleManual() {
	manual := executor.NewManual()
	for _, name := range []string{"a", "b"} {
		task.NewVoid(name, func(ctx context.Context) error {
			fmt.Println(name, "begins")
			defer fmt.Println(name, "ends")
			return safepoint.Yield(ctx)
		}).On(manual).Detach(context.Background())
	}
	fmt.Println(manual.Drain(), "turns")
	// Output:
	// a begins
	// b begins
	// a ends
	// b ends
	// 4 turns
}

// paced is a custom executor that grants at most one turn per interval.
type paced struct {
	interval time.Duration

	mu   sync.Mutex
	next time.Time
}

func (p *paced) Add(t *executor.Turn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	wait := max(time.Until(p.next), 0)
	p.next = time.Now().Add(wait + p.interval)
	time.AfterFunc(wait, func() { t.Grant() })
}

func (*paced) Done(*executor.Turn) {}

// A task is put on a custom executor with On, as on any other. The first turn is granted at once.
func ExampleExecutor() {
	hello := task.New("hello", func(context.Context) (string, error) { return "hello", nil })
	fmt.Println(hello.On(&paced{interval: time.Second}).Await(context.Background()))
	// Output: hello <nil>
}
