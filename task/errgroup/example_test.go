package errgroup_test

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/cotask/cotask/task/errgroup" // instead of golang.org/x/sync/errgroup
)

// The first error cancels the group's context, which tells the other functions to stop.
func ExampleWithContext() {
	loadUser := func(context.Context) error { return errors.New("no such user") }
	loadOrders := func(ctx context.Context) error {
		<-ctx.Done() // a slow query
		fmt.Println("stopped loading the orders")
		return ctx.Err()
	}

	g, ctx := errgroup.WithContext(context.Background())
	g.Go(func() error { return loadUser(ctx) })
	g.Go(func() error { return loadOrders(ctx) })
	fmt.Println("error:", g.Wait())
	// Output:
	// stopped loading the orders
	// error: no such user
}

// A zero Group cancels nothing, so every message is attempted even though one fails.
func ExampleGroup() {
	addresses := []string{"ann@example.com", "bob", "cy@example.com"}
	sent := make([]bool, len(addresses))

	var g errgroup.Group
	for i, address := range addresses {
		g.Go(func() error {
			if !strings.Contains(address, "@") {
				return fmt.Errorf("%q is not an address", address)
			}
			sent[i] = true
			return nil
		})
	}
	fmt.Println("error:", g.Wait())
	fmt.Println("sent:", sent)
	// Output:
	// error: "bob" is not an address
	// sent: [true false true]
}

// This group processes a slice, at most two elements at a time. Each function writes to its own
// element of the results, so no lock is needed.
func ExampleGroup_SetLimit() {
	pages := []string{"to be", "or not to be", "that is the question"}
	words := make([]int, len(pages))

	var g errgroup.Group
	g.SetLimit(2)
	for i, page := range pages {
		g.Go(func() error { // blocks while two functions are running
			words[i] = len(strings.Fields(page))
			return nil
		})
	}
	err := g.Wait()
	fmt.Println(words, err)
	// Output: [2 4 4] <nil>
}

// TryGo skips a cache refresh while the previous refresh is still running.
func ExampleGroup_TryGo() {
	answered := make(chan struct{})
	refresh := func() error {
		<-answered // a slow backend
		return nil
	}

	var g errgroup.Group
	g.SetLimit(1)
	fmt.Println("first refresh started:", g.TryGo(refresh))
	fmt.Println("second refresh started:", g.TryGo(refresh))

	close(answered)
	fmt.Println("error:", g.Wait())
	// Output:
	// first refresh started: true
	// second refresh started: false
	// error: <nil>
}
