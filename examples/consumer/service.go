package main

import (
	"context"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/service"
)

// group makes one part of the others, which start in order and stop in reverse. Their graces add up
// to more than the 30 s that Kubernetes allows after SIGTERM, so the group's Grace bounds the sum.
func group(parts ...service.Part) service.Part {
	all := service.InOrder("payments", parts...)
	all.Grace = 25 * time.Second
	return all
}

// consumer runs the pipeline, and runs it again after a failure.
func consumer(p pipeline) service.Part {
	part := service.Consumer("consume", p.run)
	part.Grace = 20 * time.Second // This must be enough to finish maxAckPending messages.
	part.Restart = task.RetryPolicy{MaxAttempts: 10}
	return part
}

// flusher waits until the server has received the acknowledgements. List it before the consumer, so
// that it stops after it. Ack only puts bytes in the connection's buffer, and Close does not report
// whether they arrived. If the server crashes before it has stored them, their messages come again.
func flusher(conn *nats.Conn) service.Part {
	return service.Part{Name: "flush", Stop: conn.FlushWithContext}
}

// announcer tells the user when the stop begins. List it last, so that it is the first to stop.
func announcer() service.Part {
	return service.Part{
		Name: "announce",
		Run: func(context.Context, func()) error {
			fmt.Println("consuming; press Ctrl-C to stop")
			return nil
		},
		Stop: func(context.Context) error {
			fmt.Println("stopping: finishing the messages that were taken")
			return nil
		},
	}
}
