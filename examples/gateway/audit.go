package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/taskhttp"
)

// An auditor writes audit records in the background, in a scope that lives as long
// as the server. Each record that it accepts is either written or reported.
type auditor struct {
	gateway *gateway
	scope   *task.Scope

	accepted, written, failed, cutOff atomic.Int64
}

// newAuditor's scope does not end with ctx: the signal to stop must not cancel the
// writes that a graceful shutdown is going to wait for.
func newAuditor(ctx context.Context, g *gateway) *auditor {
	a := &auditor{gateway: g}
	a.scope = task.NewScope(context.WithoutCancel(ctx), a.report, task.Limit(64), task.Backlog(4096))
	return a
}

// record never waits. It fails if the backlog is full, so that a request is refused
// and not served unrecorded.
func (a *auditor) record(ctx context.Context, event string) error {
	id := rand.Uint64() // lets the backend ignore a repeat
	err := a.scope.TrySubmit(ctx, "audit", func(ctx context.Context) error { return a.write(ctx, id, event) })
	if err == nil {
		a.accepted.Add(1)
	}
	return err
}

func (a *auditor) write(ctx context.Context, id uint64, event string) error {
	g := a.gateway
	req, err := g.newRequest(http.MethodPut, fmt.Sprint("/audit/", id), strings.NewReader(event))
	if err != nil {
		return err
	}
	req.Header.Set("Idempotency-Key", fmt.Sprint(id)) // without it, a PUT that timed out is not sent again
	resp, err := taskhttp.RequestOK("PUT", g.client, req).Timeout(g.timeout).Retry(retry).Await(ctx)
	if err != nil {
		return err
	}
	a.written.Add(1)
	_ = resp.Body.Close()
	return nil
}

func (a *auditor) report(_ string, err error) {
	if errors.Is(err, context.Canceled) {
		a.cutOff.Add(1)
	} else {
		a.failed.Add(1)
	}
	slog.Error("audit record not written", "error", err)
}

// close waits for the writes until ctx ends, and then cuts off the rest.
func (a *auditor) close(ctx context.Context) error {
	err := a.scope.Wait(ctx)
	slog.Info("audit closed", "accepted", a.accepted.Load(), "written", a.written.Load(),
		"failed", a.failed.Load(), "cut_off", a.cutOff.Load())
	return err
}
