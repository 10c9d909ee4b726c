package executor_test

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/safepoint"
	"github.com/cotask/cotask/task"
)

// Tasks on a serial executor need no lock for what they share, as long as they
// do not wait in the middle of an update.
func Example() {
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

// paced is a policy of one's own: it grants at most one turn per interval.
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

func ExampleExecutor() {
	hello := task.New("hello", func(context.Context) (string, error) { return "hello", nil })
	fmt.Println(hello.On(&paced{interval: time.Second}).Await(context.Background()))
	// Output: hello <nil>
}
