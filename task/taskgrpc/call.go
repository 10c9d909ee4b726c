package taskgrpc

import (
	"context"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/cotask/cotask/internal/failure/cancelerr"
	"github.com/cotask/cotask/task"
)

// A clientCall makes the attempts of one unary call. They never overlap.
type clientCall struct {
	method     string
	req, reply any
	conn       *grpc.ClientConn
	invoke     grpc.UnaryInvoker
	opts       []grpc.CallOption // the caller's, and one that sets trailer

	trace   outgoing
	trailer metadata.MD // of the latest attempt
	sent    bool        // an attempt has been made
}

// A resetter is a reply that can empty itself, as any protocol buffer can.
type resetter interface{ Reset() }

func newClientCall(method string, req, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts []grpc.CallOption) *clientCall {
	c := &clientCall{method: method, req: req, reply: reply, conn: conn, invoke: invoke}
	c.opts = append(slices.Clip(opts), grpc.Trailer(&c.trailer))
	return c
}

// attempt is the body of the task. Its value is the reply, so that a policy cannot succeed without one.
func (c *clientCall) attempt(ctx context.Context) (any, error) {
	if c.sent {
		c.clearReply()
		c.clearMetadata()
	}
	c.sent = true
	err := task.Blocking(ctx, func() error {
		return c.invoke(c.trace.inject(ctx), c.method, c.req, c.reply, c.conn, c.opts...)
	})
	describe(ctx, statusOf(err).Code())
	if err != nil {
		return nil, cancelerr.Explain(ctx, attemptError(err, c.trailer))
	}
	return c.reply, nil
}

// clearReply removes what an attempt has left. A server may send a reply and then fail, and some
// codecs add to a reply rather than replace it.
func (c *clientCall) clearReply() {
	if reply, ok := c.reply.(resetter); ok && c.sent {
		reply.Reset()
	}
}

// clearMetadata removes the header and trailer of the last attempt. gRPC replaces them only if
// the next one reaches a server.
func (c *clientCall) clearMetadata() {
	for _, opt := range c.opts {
		switch opt := opt.(type) {
		case grpc.HeaderCallOption:
			*opt.HeaderAddr = nil
		case grpc.TrailerCallOption:
			*opt.TrailerAddr = nil
		}
	}
}
