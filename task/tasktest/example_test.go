package tasktest_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/tasksync"
	"github.com/cotask/cotask/task/tasktest"
)

// An example has no *testing.T, so each of these shows a test as a function literal.

// Two tasks ask for the configuration at the same time. In whatever order they run, it must be
// loaded only once.
func ExampleExplore() {
	_ = func(t *testing.T) { // in your code: func TestLoadsOnce(t *testing.T)
		tasktest.Explore(t, func(t *testing.T, ctx context.Context) {
			var config tasksync.Lazy[string]
			loads := 0
			load := func(ctx context.Context) (string, error) {
				loads++
				return "settings", task.Sleep(ctx, time.Second)
			}
			get := func(ctx context.Context) (string, error) { return config.Get(ctx, "load", load) }

			if _, err := task.All(ctx, task.New("a", get), task.New("b", get)); err != nil {
				t.Fatal(err)
			}
			if loads != 1 {
				t.Errorf("loaded %d times, want 1", loads)
			}
		})
	}
}

// Wherever the update is cancelled, it must not leave the mutex locked.
func ExampleCancelEverywhere() {
	_ = func(t *testing.T) { // in your code: func TestUpdateUnlocks(t *testing.T)
		tasktest.CancelEverywhere(t, func(t *testing.T, ctx context.Context) {
			var mu tasksync.Mutex
			update := task.NewVoid("update", func(ctx context.Context) error {
				if err := mu.Lock(ctx); err != nil {
					return err
				}
				defer mu.Unlock()
				return task.Sleep(ctx, time.Second)
			})

			_, _ = update.Await(ctx) // it fails in the runs that cancel it
			if !mu.TryLock() {
				t.Error("the mutex is still locked")
			}
		})
	}
}

// A timeout can fire after a payment has been made, but before its reply arrives. The retry must
// not pay again. Without the check of paid, this test fails.
func ExampleTimeOutEverywhere() {
	_ = func(t *testing.T) { // in your code: func TestPaysOnce(t *testing.T)
		tasktest.TimeOutEverywhere(t, func(t *testing.T, ctx context.Context) {
			balance, paid := 100, false
			pay := task.NewVoid("pay", func(ctx context.Context) error {
				if !paid {
					balance, paid = balance-10, true
				}
				return task.Sleep(ctx, 10*time.Millisecond) // the reply is on its way
			})

			_, _ = pay.Timeout(time.Second).Retry(task.RetryPolicy{MaxAttempts: 3}).Await(ctx)
			if balance < 90 {
				t.Errorf("the balance is %d, want at least 90", balance)
			}
		})
	}
}

// The test is small, so it can try every schedule with up to two preemptions. Without the mutex,
// one of those schedules loses a deposit.
func ExampleExhaustive() {
	_ = func(t *testing.T) { // in your code: func TestDeposits(t *testing.T)
		tasktest.Explore(t, func(t *testing.T, ctx context.Context) {
			var mu tasksync.Mutex
			balance := 0
			deposit := func(ctx context.Context) error {
				if err := mu.Lock(ctx); err != nil {
					return err
				}
				defer mu.Unlock()
				old := balance
				err := task.Sleep(ctx, time.Millisecond) // stands for a call to a database
				balance = old + 10
				return err
			}

			if err := task.Join(ctx, task.NewVoid("a", deposit), task.NewVoid("b", deposit)); err != nil {
				t.Fatal(err)
			}
			if balance != 20 {
				t.Errorf("the balance is %d, want 20", balance)
			}
		}, tasktest.Exhaustive(2))
	}
}

// Wherever the task "charge" fails, the seat that was reserved must be released. Without the call
// of Undo, this test fails.
func ExampleFailIn() {
	_ = func(t *testing.T) { // in your code: func TestReleasesSeat(t *testing.T)
		tasktest.CancelEverywhere(t, func(t *testing.T, ctx context.Context) {
			reserved := false
			reserve := task.NewVoid("reserve", func(ctx context.Context) error {
				reserved = true
				task.Undo(ctx, time.Second, func(context.Context) error {
					reserved = false
					return nil
				})
				return nil
			})
			charge := task.NewVoid("charge", func(ctx context.Context) error {
				return task.Sleep(ctx, time.Second) // stands for a call to a bank
			})

			err := task.Join(ctx, reserve, charge)
			if err != nil && reserved {
				t.Errorf("the seat is still reserved after %v", err)
			}
		}, tasktest.FailIn("charge", errors.New("card declined")))
	}
}
