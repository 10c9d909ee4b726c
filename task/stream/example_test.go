package stream_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/stream"
)

// A pipeline runs when a loop ranges over it. If a call fails, the loop gets the earlier results
// and then the error.
func Example() {
	ctx := context.Background()
	words := stream.FromSlice([]string{"1", "2", "three", "4"})
	numbers := stream.Map("parse", 2, words, func(_ context.Context, word string) (int, error) {
		return strconv.Atoi(word)
	})
	for n, err := range numbers.All(ctx) {
		if err != nil {
			fmt.Println("failed:", err)
			return
		}
		fmt.Println(n)
	}
	// Output:
	// 1
	// 2
	// failed: strconv.Atoi: parsing "three": invalid syntax
}

// This queue consumer keeps each account's messages in order, writes them in batches, and
// acknowledges each message after its batch has been written. At shutdown it finishes the messages
// that it has read. In a service, service.Consumer provides the token for Until.
func Example_queueConsumer() {
	type message struct {
		id      int
		account string
	}
	queue := make(chan message)
	shutdown := cancel.NewSource()
	go func() {
		for i, account := range []string{"ada", "bob", "ada"} {
			queue <- message{id: i + 1, account: account}
		}
		shutdown.Cancel(nil) // as SIGTERM would
	}()

	var (
		mu    sync.Mutex // acknowledge may be called from several goroutines
		acked []int
	)
	acknowledge := func(m message, err error) {
		if err != nil {
			fmt.Println("deliver again:", m.id)
			return
		}
		mu.Lock()
		defer mu.Unlock()
		acked = append(acked, m.id)
	}
	accountOf := func(m message) string { return m.account }
	makeRow := func(_ context.Context, m message) (string, error) {
		return fmt.Sprintf("%s#%d", m.account, m.id), nil
	}
	write := func(_ context.Context, rows []string) error {
		fmt.Println("write", rows)
		return nil
	}

	messages := stream.FromChan(queue).Until(shutdown.Token()).OnDone(acknowledge)
	rows := stream.MapByKey("make rows", 8, messages, accountOf, makeRow)
	err := stream.ForEach(context.Background(), stream.Batch(2, time.Minute, rows), write)

	slices.Sort(acked)
	fmt.Println("acknowledged:", acked)
	fmt.Println("error:", err)
	// Output:
	// write [ada#1 bob#2]
	// write [ada#3]
	// acknowledged: [1 2 3]
	// error: <nil>
}

// Map runs up to two lookups at once, and keeps the results in input order.
func ExampleMap() {
	lookUp := func(_ context.Context, id int) (string, error) {
		return fmt.Sprintf("user-%d", id), nil // a real function would call a service
	}
	users := stream.Map("look up", 2, stream.FromSlice([]int{7, 3, 5}), lookUp)
	fmt.Println(stream.Collect(context.Background(), users))
	// Output: [user-7 user-3 user-5] <nil>
}

// The payments of one account are applied one at a time and in order, so Ada's withdrawal never
// overtakes her deposit. Bob's payments can be applied at the same time as Ada's.
func ExampleMapByKey() {
	type payment struct {
		account string
		amount  int
	}
	payments := stream.FromSlice([]payment{{"ada", 100}, {"bob", 50}, {"ada", -70}, {"bob", -20}})

	// The balances need no lock, because no two calls use the same account at once.
	balances := map[string]*int{"ada": new(0), "bob": new(0)}
	apply := func(_ context.Context, p payment) (string, error) {
		balance := balances[p.account]
		if *balance+p.amount < 0 {
			return "", fmt.Errorf("%s is overdrawn", p.account)
		}
		*balance += p.amount
		return fmt.Sprintf("%s has %d", p.account, *balance), nil
	}
	accountOf := func(p payment) string { return p.account }

	statements := stream.MapByKey("apply", 8, payments, accountOf, apply)
	for line, err := range statements.All(context.Background()) {
		if err != nil {
			fmt.Println("failed:", err)
			return
		}
		fmt.Println(line)
	}
	// Output:
	// ada has 100
	// bob has 50
	// ada has 30
	// bob has 30
}

// ForEach stops at the first value for which the function fails, and returns that error.
func ExampleForEach() {
	addresses := stream.FromSlice([]string{"ada@example.com", "bob", "cy@example.com"})
	err := stream.ForEach(context.Background(), addresses, func(_ context.Context, to string) error {
		if !strings.Contains(to, "@") {
			return fmt.Errorf("bad address %q", to)
		}
		fmt.Println("sent to", to)
		return nil
	})
	fmt.Println(err)
	// Output:
	// sent to ada@example.com
	// bad address "bob"
}

// Batch groups rows for a bulk insert. The last batch is passed on as soon as the input ends,
// without waiting for the minute to pass.
func ExampleBatch() {
	rows := stream.FromSlice([]int{1, 2, 3, 4, 5, 6, 7})
	batches := stream.Batch(3, time.Minute, rows)
	err := stream.ForEach(context.Background(), batches, func(_ context.Context, batch []int) error {
		fmt.Println("insert", batch)
		return nil
	})
	fmt.Println(err)
	// Output:
	// insert [1 2 3]
	// insert [4 5 6]
	// insert [7]
	// <nil>
}

// Filter drops the comments and the empty lines of a file.
func ExampleFilter() {
	lines := stream.FromSeq(strings.SplitSeq("# hosts\neast\n\nwest", "\n"))
	hosts := stream.Filter(lines, func(line string) bool {
		return line != "" && !strings.HasPrefix(line, "#")
	})
	fmt.Println(stream.Collect(context.Background(), hosts))
	// Output: [east west] <nil>
}

// FlatMap turns each order into a stream of its products. With a limit of 1, the products stay in
// order.
func ExampleFlatMap() {
	products := map[int][]string{1: {"tea", "milk"}, 2: {"bread"}}
	productsOf := func(_ context.Context, order int) (*stream.Stream[string], error) {
		return stream.FromSlice(products[order]), nil
	}
	all := stream.FlatMap("unpack", 1, stream.FromSlice([]int{1, 2}), productsOf)
	fmt.Println(stream.Collect(context.Background(), all))
	// Output: [tea milk bread] <nil>
}

// Generate turns a paginated API into a stream. A page is fetched only when the consumer needs it,
// so the third page is never fetched.
func ExampleGenerate() {
	fetchPage := func(_ context.Context, page int) ([]int, error) {
		fmt.Println("fetch page", page)
		return []int{10 * page, 10*page + 1}, nil
	}
	ids := stream.Generate("list", func(ctx context.Context, yield func(int) error) error {
		for page := 1; ; page++ {
			ids, err := fetchPage(ctx, page)
			if err != nil || len(ids) == 0 {
				return err
			}
			for _, id := range ids {
				if err := yield(id); err != nil {
					return err
				}
			}
		}
	})
	fmt.Println(stream.Collect(context.Background(), ids.Take(3)))
	// Output:
	// fetch page 1
	// fetch page 2
	// [10 11 20] <nil>
}

// Pipe turns a function that reports its results through a callback into a stream.
func ExamplePipe() {
	// watch stands for a library that calls onEvent until it has finished or onEvent fails.
	watch := func(onEvent func(string) error) error {
		for _, event := range []string{"created", "changed", "deleted"} {
			if err := onEvent(event); err != nil {
				return err
			}
		}
		return errors.New("connection lost")
	}

	ctx := context.Background()
	writer, events := stream.Pipe[string](ctx, 16)
	var wg sync.WaitGroup
	defer wg.Wait() // the stream does not wait for its writer
	wg.Go(func() {
		err := watch(func(event string) error { return writer.Send(ctx, event) })
		writer.Close(err) // the consumer gets err after the events that were sent
	})

	err := stream.ForEach(ctx, events, func(_ context.Context, event string) error {
		fmt.Println(event)
		return nil
	})
	fmt.Println(err)
	// Output:
	// created
	// changed
	// deleted
	// connection lost
}

// CompletedTry reports the result of each task as the task finishes. A failure does not stop the
// other tasks.
func ExampleCompletedTry() {
	firstReported := make(chan struct{})
	east := task.New("east", func(context.Context) (string, error) {
		return "", errors.New("east is down")
	})
	west := task.New("west", func(ctx context.Context) (string, error) {
		_, _, err := task.Recv(ctx, firstReported) // makes this task the slower one
		return "west is up", err
	})

	reported := sync.OnceFunc(func() { close(firstReported) })
	for result, err := range stream.CompletedTry(east, west).All(context.Background()) {
		if err != nil { // the error of the stream, such as a cancellation
			fmt.Println("stopped:", err)
			return
		}
		status, err := result.Get() // the result of one task
		fmt.Printf("%q, %v\n", status, err)
		reported()
	}
	// Output:
	// "", east is down
	// "west is up", <nil>
}

// First asks two providers for the same answer, and follows the one that begins to answer first.
func ExampleFirst() {
	stalled := stream.Generate("primary", func(ctx context.Context, _ func(string) error) error {
		return task.Sleep(ctx, time.Hour) // until First cancels it
	})
	backup := stream.FromSlice([]string{"hello", "world"})
	fmt.Println(stream.Collect(context.Background(), stream.First(stalled, backup)))
	// Output: [hello world] <nil>
}

// Tee reads a stream once, and gives all its values to two functions that run concurrently.
func ExampleTee() {
	var (
		archived []int
		total    int
	)
	archive := func(ctx context.Context, amounts *stream.Stream[int]) (err error) {
		archived, err = stream.Collect(ctx, amounts)
		return err
	}
	sum := func(ctx context.Context, amounts *stream.Stream[int]) error {
		return stream.ForEach(ctx, amounts, func(_ context.Context, amount int) error {
			total += amount
			return nil
		})
	}
	err := stream.Tee(context.Background(), 16, stream.FromSlice([]int{5, 10, 20}), archive, sum)
	fmt.Println(archived, total, err)
	// Output: [5 10 20] 35 <nil>
}

// OnDone reports the outcome of each message after the later stages have finished with it. Here the
// second batch cannot be written, so both of its messages get the error.
func ExampleStream_OnDone() {
	var (
		mu       sync.Mutex // the function may be called from several goroutines
		outcomes []string
	)
	messages := stream.FromSlice([]int{1, 2, 3, 4}).OnDone(func(id int, err error) {
		mu.Lock()
		defer mu.Unlock()
		if err != nil {
			outcomes = append(outcomes, fmt.Sprintf("message %d: nak (%v)", id, err))
			return
		}
		outcomes = append(outcomes, fmt.Sprintf("message %d: ack", id))
	})
	write := func(_ context.Context, batch []int) error {
		if slices.Contains(batch, 4) {
			return errors.New("disk full")
		}
		return nil
	}
	err := stream.ForEach(context.Background(), stream.Batch(2, time.Minute, messages), write)

	slices.Sort(outcomes)
	fmt.Println(strings.Join(outcomes, "\n"))
	fmt.Println("error:", err)
	// Output:
	// message 1: ack
	// message 2: ack
	// message 3: nak (disk full)
	// message 4: nak (disk full)
	// error: disk full
}

// Until ends a stream whose channel is never closed. The values that were read before the shutdown
// are still written, although their batch is not full, and the stream ends without an error.
func ExampleStream_Until() {
	events := make(chan string)
	shutdown := cancel.NewSource()
	go func() {
		events <- "login"
		events <- "logout"
		shutdown.Cancel(nil)
	}()

	batches := stream.Batch(100, time.Minute, stream.FromChan(events).Until(shutdown.Token()))
	err := stream.ForEach(context.Background(), batches, func(_ context.Context, batch []string) error {
		fmt.Println("write", batch)
		return nil
	})
	fmt.Println(err)
	// Output:
	// write [login logout]
	// <nil>
}

// OnDiscard releases the values that the loop never receives. The value that the loop does receive
// is the loop's to release.
func ExampleStream_OnDiscard() {
	conns := stream.FromSlice([]string{"east", "west", "north"}).OnDiscard(func(conn string) {
		fmt.Println("close", conn)
	})
	for conn, err := range conns.All(context.Background()) {
		if err != nil {
			fmt.Println("failed:", err)
			return
		}
		fmt.Println("use", conn)
		if conn == "east" {
			break
		}
	}
	// Output:
	// use east
	// close west
	// close north
}

// IdleTimeout fails a stream that stalls. This one has a minute to begin, and then goes silent
// after its first value.
func ExampleStream_IdleTimeout() {
	answer := stream.Generate("answer", func(ctx context.Context, yield func(string) error) error {
		if err := yield("hello"); err != nil {
			return err
		}
		return task.Sleep(ctx, time.Hour)
	})
	words, err := stream.Collect(context.Background(), answer.IdleTimeout(time.Minute, time.Millisecond))
	fmt.Println(words)
	fmt.Println(err)
	fmt.Println(errors.Is(err, context.DeadlineExceeded))
	// Output:
	// [hello]
	// stream "answer" timed out after waiting 1ms for its next value
	// true
}
