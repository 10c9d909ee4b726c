package main

import (
	"context"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"

	"github.com/cotask/cotask/task/service"
)

func TestTheStopFailsIfAcknowledgementsCannotBeFlushed(t *testing.T) {
	f := newFixture(t, 1)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	breaker := service.Part{Name: "break the connection", Run: func(context.Context, func()) error {
		f.conn.Close()
		stop()
		return nil
	}}
	assert.ErrorIs(t, service.Run(ctx, group(flusher(f.conn), breaker)), nats.ErrConnectionClosed)
}
