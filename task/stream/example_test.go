package stream_test

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/cotask/cotask/task/stream"
)

func Example() {
	ctx := context.Background()
	words := stream.FromSlice([]string{"1", "2", "three", "4"})
	numbers := stream.Map("parse", 2, words, func(_ context.Context, word string) (int, error) { return strconv.Atoi(word) })
	for n, err := range numbers.All(ctx) {
		fmt.Println(n, err)
	}
	// Output:
	// 1 <nil>
	// 2 <nil>
	// 0 strconv.Atoi: parsing "three": invalid syntax
}

func ExampleGenerate() {
	ctx := context.Background()
	naturals := stream.Generate("count", func(_ context.Context, yield func(int) error) error {
		defer fmt.Println("the producer has stopped")
		for i := 1; ; i++ {
			if err := yield(i); err != nil {
				return err
			}
		}
	})
	for batch, err := range stream.Batch(3, time.Minute, naturals).All(ctx) {
		fmt.Println(batch, err)
		if batch[0] > 1 {
			break
		}
	}
	// Output:
	// [1 2 3] <nil>
	// [4 5 6] <nil>
	// the producer has stopped
}
