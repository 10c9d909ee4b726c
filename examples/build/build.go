package main

import (
	"context"
	"fmt"
	"io"
	"os/exec"
	"sync"

	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/policy"
	"github.com/cotask/cotask/task/taskexec"
	"github.com/cotask/cotask/task/tasksync"
)

type rule struct {
	needs   []string
	command string
}

type builder struct {
	rules map[string]rule
	memo  tasksync.Memo[string, struct{}]
	jobs  task.Policy // only commands count, and not the targets that wait for others

	mu          sync.Mutex
	out         io.Writer
	found, done int
}

func newBuilder(rules map[string]rule, jobs int, out io.Writer) *builder {
	return &builder{rules: rules, jobs: policy.NewBulkhead(jobs, task.NoLimit), out: out}
}

func (b *builder) build(ctx context.Context, target string) (struct{}, error) {
	return b.memo.Do(ctx, "target", target, func(ctx context.Context) (none struct{}, _ error) {
		r, ok := b.rules[target]
		if !ok {
			return none, fmt.Errorf("no rule for %q", target)
		}
		b.noteFound()
		if _, err := task.Map(ctx, "needs", task.NoLimit, r.needs, b.build); err != nil {
			return none, err
		}
		return task.NewVoid("command", func(ctx context.Context) error {
			output, err := taskexec.Output(ctx, exec.Command("sh", "-c", r.command)) //nolint:gosec // that is the point
			if err != nil {
				return fmt.Errorf("%q: %w", target, err)
			}
			b.noteDone(target, output)
			return nil
		}).Through(b.jobs).Await(ctx)
	})
}

func (b *builder) noteFound() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.found++
}

func (b *builder) noteDone(target string, output []byte) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.done++
	fmt.Fprintf(b.out, "[%d/%d] %q\n%s", b.done, b.found, target, output)
}
