package stream_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/errgroup"
	"github.com/cotask/cotask/task/stream"
)

func inAMinute(ctx context.Context, t *testing.T) cancel.Token {
	return cancel.FromContext(testkit.CancelledAfter(ctx, t, time.Minute, nil))
}

func TestUntilStopsTheSourcesInsideAFlatMapAndDeliversWhatTheyGave(t *testing.T) {
	forEveryStage(t, func(t *testing.T, ctx context.Context, s stage) {
		endless := stream.FlatMap("f", 2, count(-1, nil), func(context.Context, int) (ints, error) {
			sums := func(_ context.Context, batch []int) (int, error) { return len(batch), nil }
			return stream.Map("m", 1, stream.Batch(10, 0, stalling(3, func() error { return nil })), sums), nil
		})
		got, err := stream.Collect(ctx, s(endless.Until(inAMinute(ctx, t)), ignore))
		require.NoError(t, err)
		assert.Equal(t, []int{3, 3}, got)
	})
}

func TestUntilLetsAFlatMapUnpackWhatHasBeenTaken(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		batches := stream.Batch(10, 0, stalling(3, func() error { return nil }))
		unpacked := stream.FlatMap("f", 1, batches, func(_ context.Context, batch []int) (ints, error) { return stream.FromSlice(batch), nil })
		got, err := stream.Collect(ctx, unpacked.Until(inAMinute(ctx, t)))
		require.NoError(t, err)
		assert.Equal(t, upTo(3), got)
	})
}

func TestAnUntilOnItsInputLetsTheStreamsOfAFlatMapFinish(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		got, err := stream.Collect(ctx, stream.FlatMap("f", 1, count(-1, nil).Until(inAMinute(ctx, t)), func(context.Context, int) (ints, error) {
			return paced("inner", nil, 50, 51), nil
		}))
		require.NoError(t, err)
		assert.Equal(t, []int{50, 51}, got)
	})
}

type body = func(context.Context) error

// groups run a writer and a reader together.
var groups = map[string]func(ctx context.Context, write, read body) error{
	"Join": func(ctx context.Context, write, read body) error {
		return task.Join(ctx, task.NewVoid("write", write), task.NewVoid("read", read).Timeout(24*time.Hour))
	},
	"Join around a Map of writers": func(ctx context.Context, write, read body) error {
		return task.Join(ctx, task.NewVoid("read", read), task.NewVoid("write", func(ctx context.Context) error {
			_, err := task.Map(ctx, "writers", 2, upTo(2), func(ctx context.Context, i int) (int, error) { return i, write(ctx) })
			return err
		}))
	},
	"Join, with a shielded reader and a joined error": func(ctx context.Context, write, read body) error {
		return task.Join(ctx,
			task.NewVoid("write", func(ctx context.Context) error { return errors.Join(write(ctx), nil) }),
			task.NewVoid("read", func(ctx context.Context) error { return read(context.WithoutCancel(ctx)) }))
	},
	"a scope whose body reads": func(ctx context.Context, write, read body) error {
		return task.Scoped(ctx, func(ctx context.Context, s *task.Scope) error { s.Go("write", write); return read(ctx) })
	},
	"a scope whose body writes": func(ctx context.Context, write, read body) error {
		return task.Scoped(ctx, func(ctx context.Context, s *task.Scope) error { s.Go("read", read); return write(ctx) })
	},
	"errgroup": func(ctx context.Context, write, read body) error {
		g, ctx := errgroup.WithContext(ctx)
		g.Go(func() error { return write(ctx) })
		g.Go(func() error { return read(ctx) })
		return g.Wait()
	},
}

func TestAWriterThatReturnsTheErrorOfSendDoesNotSpoilTheDrain(t *testing.T) {
	for name, group := range groups {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(t *testing.T, ctx context.Context) {
				w, s := stream.Pipe[int](ctx, 5)
				var sent, handled testkit.Journal
				require.NoError(t, group(ctx, func(ctx context.Context) error {
					for {
						if err := w.Send(ctx, 0); err != nil {
							return fmt.Errorf("sending: %w", err)
						}
						sent.Add("")
					}
				}, func(ctx context.Context) error {
					return stream.ForEach(ctx, s.Until(inAMinute(ctx, t)), func(ctx context.Context, _ int) error {
						defer handled.Add("")
						return task.Sleep(ctx, 7*time.Second)
					})
				}))
				assert.Len(t, handled.Entries(), len(sent.Entries()))
			})
		})
	}
}

func TestAWriterDoesNotSpoilTheDrainWhenZipStopsItsPipeFirst(t *testing.T) {
	for name, group := range groups {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(t *testing.T, ctx context.Context) {
				w, fast := stream.Pipe[int](ctx, 1)
				slow, handled := make(chan int, 1), 0
				slow <- 0
				require.NoError(t, group(ctx, func(ctx context.Context) (err error) {
					for err == nil {
						err = w.Send(ctx, 0)
					}
					return err
				}, func(ctx context.Context) error {
					pairs := stream.Zip(fast, stream.FromChan(slow)).Until(inAMinute(ctx, t))
					return stream.ForEach(ctx, pairs, func(ctx context.Context, _ stream.Pair[int, int]) error { handled++; return anHour(ctx) })
				}))
				assert.Equal(t, 1, handled)
			})
		})
	}
}

func TestARefusedSendIsStillAFailureWhereItMeansThatAValueIsLost(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		stopped := cancel.FromContext(testkit.CancelledAfter(ctx, t, 0, nil))
		w, s := stream.Pipe[int](ctx, 5)
		require.NoError(t, w.Send(ctx, 0))
		err := task.Join(ctx, task.NewVoid("feeds itself", func(ctx context.Context) error { return stream.ForEach(ctx, s.Until(stopped), w.Send) }))
		require.ErrorIs(t, err, stream.ErrUndelivered)

		w, s = stream.Pipe[int](ctx, 0)
		_, err = task.All(ctx,
			task.New("has a value", func(ctx context.Context) (int, error) { return 1, w.Send(ctx, 0) }),
			task.New("read", func(ctx context.Context) (int, error) { return 0, loopError(ctx, s.Until(stopped)) }))
		require.ErrorIs(t, err, stream.ErrClosed)

		err = task.Join(ctx, task.NewVoid("the reader is elsewhere", func(ctx context.Context) error { return w.Send(ctx, 0) }))
		require.ErrorIs(t, err, stream.ErrClosed)
	})
}

func TestADrainThatAnotherDrainRefusesIsNotExcused(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		stop := inAMinute(ctx, t)
		w, s := stream.Pipe[int](ctx, 2)
		require.ErrorIs(t, groups["Join"](ctx,
			func(ctx context.Context) error {
				return stream.ForEach(ctx, stream.Map("m", 8, count(-1, nil).Until(stop), same), w.Send)
			},
			func(ctx context.Context) error { return stream.ForEach(ctx, s.Until(stop), failAt(-1)) }), stream.ErrUndelivered)
	})
}

func TestARangeLoopThatIsDrainingIsNotExcusedWhenAPipeRefusesItsValue(t *testing.T) {
	for name, group := range map[string]func(context.Context, body, body) error{"Join": groups["Join"], "errgroup": groups["errgroup"]} {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(t *testing.T, ctx context.Context) {
				stop := inAMinute(ctx, t)
				w, s := stream.Pipe[int](ctx, 2)
				require.Error(t, group(ctx, func(ctx context.Context) error {
					for i, err := range stream.Map("m", 8, count(-1, nil).Until(stop), same).All(ctx) {
						if err == nil {
							err = w.Send(ctx, i)
						}
						if err != nil {
							return err
						}
					}
					return nil
				}, func(ctx context.Context) error { return stream.ForEach(ctx, s.Until(stop), failAt(-1)) }))
			})
		})
	}
}

func TestARangeLoopIsNotExcusedWhenAnotherGoroutineSendsItsValue(t *testing.T) {
	senders := map[string]func(context.Context, body) error{
		"a scope's member": func(ctx context.Context, send body) error {
			return task.Scoped(ctx, func(_ context.Context, s *task.Scope) error { s.Go("send", send); return nil })
		},
		"a plain goroutine": func(ctx context.Context, send body) error {
			sent := make(chan error, 1)
			go func() { sent <- send(ctx) }()
			return task.Blocking(context.WithoutCancel(ctx), func() error { return <-sent })
		},
	}
	for groupName, group := range groups {
		for senderName, sender := range senders {
			t.Run(groupName+"/"+senderName, func(t *testing.T) {
				everywhere(t, func(t *testing.T, ctx context.Context) {
					stop := inAMinute(ctx, t)
					w, s := stream.Pipe[int](ctx, 2)
					err := group(ctx, func(ctx context.Context) error {
						for i, err := range count(1, nil).Until(stop).All(ctx) {
							if err == nil {
								err = sender(ctx, func(ctx context.Context) error { return cmp.Or(anHour(ctx), w.Send(ctx, i)) })
							}
							if err != nil {
								return err
							}
						}
						return nil
					}, func(ctx context.Context) error { return loopError(ctx, s.Until(stop)) })
					// Of two such writers, the first to fail cancels the other while that holds its value.
					assert.True(t, errors.Is(err, stream.ErrClosed) || errors.Is(err, stream.ErrUndelivered), err)
				})
			})
		}
	}
}

func TestALoopThatIsLeftBesideAWriterDoesNotSpoilTheDrain(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		stop := inAMinute(ctx, t)
		w, s := stream.Pipe[int](ctx, 2)
		require.NoError(t, task.Join(ctx,
			task.NewVoid("read", func(ctx context.Context) error { return loopError(ctx, s.Until(stop)) }),
			task.NewVoid("write", func(ctx context.Context) error { return cmp.Or(anHour(ctx), w.Send(ctx, 0), anHour(ctx)) }),
			task.NewVoid("leave", func(ctx context.Context) error {
				for _, err := range count(1, nil).Until(stop).All(ctx) {
					return cmp.Or(err, task.Sleep(ctx, 90*time.Minute)) // after the refusal, and before the writer returns it
				}
				return nil
			})))
	})
}
