package policy_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/policy"
	"github.com/cotask/cotask/task/stream"
	"github.com/cotask/cotask/task/tasktest"
)

// A downloader opens responses through a bulkhead of two slots. A response is its Close function.
type downloader struct {
	bulkhead      task.Policy
	running, open testkit.Gauge
}

var ids = []int{0, 1, 2, 3, 4, 5, 6}

// get makes the lowest IDs the last to reach the bulkhead.
func (d *downloader) get(ctx context.Context, id int) (func(), error) {
	if err := task.Sleep(ctx, time.Duration(len(ids)-id)); err != nil {
		return nil, err
	}
	return task.New("get", func(ctx context.Context) (func(), error) {
		d.running.Enter()
		defer d.running.Leave()
		if err := task.Sleep(ctx, time.Second); err != nil {
			return nil, err
		}
		d.open.Enter()
		release := task.Keep(ctx)
		return func() { d.open.Leave(); release() }, nil
	}).Through(d.bulkhead).Await(ctx)
}

func (d *downloader) tasks() (tasks []*task.Task[func()]) {
	for _, id := range ids {
		tasks = append(tasks, task.New("download", func(ctx context.Context) (func(), error) { return d.get(ctx, id) }))
	}
	return tasks
}

func read(ctx context.Context, closeBody func()) error {
	defer closeBody()
	return task.Sleep(ctx, time.Minute)
}

func closeAll(bodies []func(), err error) error {
	for _, closeBody := range bodies {
		if closeBody != nil {
			closeBody()
		}
	}
	return err
}

func TestResponsesThatAreHeldBackDoNotDeadlockABulkhead(t *testing.T) {
	for name, run := range map[string]func(context.Context, *downloader) error{
		"All":    func(ctx context.Context, d *downloader) error { return closeAll(task.All(ctx, d.tasks()...)) },
		"Quorum": func(ctx context.Context, d *downloader) error { return closeAll(task.Quorum(ctx, 5, d.tasks()...)) },
		"Map":    func(ctx context.Context, d *downloader) error { return closeAll(task.Map(ctx, "m", 3, ids, d.get)) },
		"two at once": func(ctx context.Context, d *downloader) error {
			_, err := task.Map(ctx, "requests", 2, []int{1, 2}, func(ctx context.Context, _ int) (int, error) {
				return 0, closeAll(task.All(ctx, d.tasks()...))
			})
			return err
		},
		"futures in order": func(ctx context.Context, d *downloader) error {
			return task.Scoped(ctx, func(ctx context.Context, s *task.Scope) error {
				var futures []*task.Future[func()]
				for _, t := range d.tasks() {
					futures = append(futures, t.Start(s))
				}
				for _, f := range futures {
					closeBody, err := f.Await(ctx)
					if err != nil {
						return err
					}
					closeBody()
				}
				return nil
			})
		},
		"an ordered stream": func(ctx context.Context, d *downloader) error {
			return stream.ForEach(ctx, stream.Map("m", 4, stream.FromSlice(ids), d.get), read)
		},
		"Collect": func(ctx context.Context, d *downloader) error {
			return closeAll(stream.Collect(ctx, stream.Map("m", 2, stream.FromSlice(ids), d.get)))
		},
		"a loop that asks for more": func(ctx context.Context, d *downloader) error {
			return stream.ForEach(ctx, stream.Map("m", 4, stream.FromSlice(ids), d.get), func(ctx context.Context, closeBody func()) error {
				require.NoError(t, errors.Join(read(ctx, closeBody), task.Sleep(ctx, time.Minute)))
				return closeAll(task.All(ctx, d.tasks()[0]))
			})
		},
		"two bulkheads": func(ctx context.Context, d *downloader) error {
			other := &downloader{bulkhead: policy.NewBulkhead(2, task.NoLimit)}
			_, err := task.Map(ctx, "requests", 9, ids, func(ctx context.Context, id int) (int, error) {
				return 0, closeAll(task.All(ctx, d.tasks()[id], other.tasks()[len(ids)-1-id]))
			})
			return err
		},
		"batches": func(ctx context.Context, d *downloader) error {
			return stream.ForEach(ctx, stream.Batch(3, 0, stream.Completed(d.tasks()...)), func(_ context.Context, b []func()) error { return closeAll(b, nil) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			scenario := func(t *testing.T, ctx context.Context) {
				d := &downloader{bulkhead: policy.NewBulkhead(2, task.NoLimit)}
				require.NoError(t, run(ctx, d))
				assert.Equal(t, 2, d.running.Peak())
			}
			testkit.WatchedOrNot(t, scenario)
			tasktest.Explore(t, scenario, tasktest.Runs(10))
		})
	}
}

func TestResponsesThatAreBeingReadKeepTheirSlots(t *testing.T) {
	for name, run := range map[string]func(context.Context, *downloader) error{
		"read by items": func(ctx context.Context, d *downloader) error {
			_, err := task.Map(ctx, "m", 9, ids, func(ctx context.Context, id int) (int, error) {
				closeBody, err := d.get(ctx, id)
				require.NoError(t, err)
				return 0, read(ctx, closeBody)
			})
			return err
		},
		"read by a slow loop": func(ctx context.Context, d *downloader) error {
			return stream.ForEach(ctx, stream.MapUnordered("m", 9, stream.FromSlice(ids), d.get), read)
		},
		"read by a later stage": func(ctx context.Context, d *downloader) error {
			_, err := stream.Collect(ctx, stream.Map("read", 1, stream.Completed(d.tasks()...), func(ctx context.Context, closeBody func()) (int, error) {
				return 0, read(ctx, closeBody)
			}))
			return err
		},
		"handed on by members": func(ctx context.Context, d *downloader) error {
			return task.Scoped(ctx, func(_ context.Context, s *task.Scope) error {
				for _, id := range ids {
					s.Go("get", func(ctx context.Context) error {
						closeBody, err := d.get(ctx, id)
						s.Go("read", func(ctx context.Context) error { return read(ctx, closeBody) })
						return err
					})
				}
				return nil
			})
		},
		"delivered by groups and streams": func(ctx context.Context, d *downloader) error {
			var requests sync.WaitGroup
			for i, download := range d.tasks() {
				requests.Go(func() {
					bodies, err := []func(context.Context) ([]func(), error){
						func(ctx context.Context) ([]func(), error) { return task.All(ctx, download) },
						func(ctx context.Context) ([]func(), error) { return task.Quorum(ctx, 1, download) },
						func(ctx context.Context) ([]func(), error) { return task.Map(ctx, "m", 1, ids[:1], d.get) },
						func(ctx context.Context) ([]func(), error) { return stream.Collect(ctx, stream.Completed(download)) },
					}[i%4](ctx)
					if assert.NoError(t, err) {
						assert.NoError(t, read(ctx, bodies[0]))
					}
				})
			}
			requests.Wait()
			return nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			testkit.WatchedOrNot(t, func(t *testing.T, ctx context.Context) {
				d := &downloader{bulkhead: policy.NewBulkhead(2, task.NoLimit)}
				require.NoError(t, run(ctx, d))
				assert.Equal(t, 2, d.open.Peak())
			})
		})
	}
}

func TestUnreadFuturesOfANewScopeDoNotHoldUpItsWait(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		ctx, stop := context.WithTimeout(ctx, time.Hour)
		defer stop()
		bulkhead, s := policy.NewBulkhead(1, task.NoLimit), task.NewScope(ctx, nil)
		var futures []*task.Future[func()]
		for range 2 {
			keeping := task.New("get", func(ctx context.Context) (func(), error) { return task.Keep(ctx), nil })
			futures = append(futures, keeping.Through(bulkhead).Start(s))
		}
		require.NoError(t, s.Wait(ctx))
		for _, f := range futures {
			release, err := f.Await(ctx)
			require.NoError(t, err)
			release()
		}
	})
}
