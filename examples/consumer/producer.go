package main

import (
	"context"
	"encoding/json"
	"math/rand/v2"
	"time"

	"github.com/cotask/cotask/task/service"
)

var accounts = []string{"ada", "alan", "barbara", "dennis", "edsger", "frances", "grace", "ken"}

// producer publishes a hundred made-up payments a second, and now and then a broken one.
func producer(q queue) service.Part {
	return service.Every("produce", 10*time.Millisecond, func(ctx context.Context) error {
		data, err := json.Marshal(payment{Cents: rand.Int64N(10_000)})
		if err != nil {
			return err
		}
		if rand.N(200) == 0 {
			data = data[:len(data)/2]
		}
		return q.publish(ctx, accounts[rand.N(len(accounts))], data)
	})
}
