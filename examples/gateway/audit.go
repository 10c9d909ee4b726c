package main

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/trycontainer"
)

// A record is one event in the audit. Its id lets a store ignore a repeat.
type record struct {
	id    int64
	event string
}

type store interface {
	write(context.Context, record) error
}

// An auditor writes audit records in the background, in a scope that lives as long
// as the server. Each record that it accepts is either written or reported.
type auditor struct {
	store   store
	timeout time.Duration // for one attempt
	scope   *task.Scope

	accepted, written, failed, cutOff atomic.Int64
}

// newAuditor's scope does not end with ctx: the signal to stop must not cancel the
// writes that a graceful shutdown is going to wait for.
func newAuditor(ctx context.Context, s store, timeout time.Duration) *auditor {
	a := &auditor{store: s, timeout: timeout}
	a.scope = task.NewScope(context.WithoutCancel(ctx), a.countLoss, task.Limit(8), task.Backlog(4096))
	return a
}

// record never waits. It fails if the backlog is full, so that a request is refused
// and not served unrecorded.
func (a *auditor) record(ctx context.Context, event string) error {
	r := record{rand.Int64(), event}
	_, err := task.NewVoid("audit", func(ctx context.Context) error { return a.store.write(ctx, r) }).
		Timeout(a.timeout).
		Retry(task.RetryPolicy{MaxAttempts: 4}).
		Finally(func(result trycontainer.Try[struct{}]) {
			if result.Err() == nil {
				a.written.Add(1)
			} else {
				slog.Error("audit record not written", "event", r.event, "error", result.Err())
			}
		}).TrySubmit(ctx, a.scope)
	if err == nil {
		a.accepted.Add(1)
	}
	return err
}

func (a *auditor) countLoss(_ string, err error) {
	if errors.Is(err, context.Canceled) {
		a.cutOff.Add(1)
	} else {
		a.failed.Add(1)
	}
}

// close waits for the writes until ctx ends, and then cuts off the rest.
func (a *auditor) close(ctx context.Context) error {
	err := a.scope.Wait(ctx)
	slog.Info("audit closed", "accepted", a.accepted.Load(), "written", a.written.Load(),
		"failed", a.failed.Load(), "cut_off", a.cutOff.Load())
	return err
}
