package service

import (
	"context"
	"fmt"
	"net"
	"sync/atomic"

	"github.com/cotask/cotask/internal/observe/callsite"
	"github.com/cotask/cotask/task"
)

// GRPCServer is the set of methods that [GRPC] needs from a server. Both *grpc.Server and
// *taskgrpc.Server implement it. The interface lets this package avoid a dependency on gRPC.
type GRPCServer interface {
	// Serve accepts connections on the listener until the server is stopped.
	Serve(net.Listener) error
	// GracefulStop stops accepting calls, and waits for the calls in progress.
	GracefulStop()
	// Stop closes all connections, and cancels the calls in progress.
	Stop()
}

// GRPC returns a part that runs server on listener. The part starts and stops the server and closes
// the listener, so do not do those things yourself. The part cannot be restarted.
//
// When the part begins to stop, it closes every connection that has not finished its handshake.
// Calls in progress have the part's Grace to finish, and are then cancelled.
//
// If server comes from taskgrpc.NewServer, its handlers see the values of the context that was
// passed to [Run], and can use [Stopping]. Neither works with a plain *grpc.Server, which has no
// way to pass context values to its handlers.
//
// The server receives each connection inside a wrapper. Code that needs the listener's original
// connection, such as custom transport credentials, can call the wrapper's NetConn method.
//
// GRPC panics if server or listener is nil.
func GRPC(name string, server GRPCServer, listener net.Listener) Part {
	if server == nil || listener == nil {
		panic(fmt.Sprintf("service: GRPC for %q with a nil server or listener", name))
	}
	var stopping atomic.Bool
	watched := &handshakeListener{Listener: listener}
	stopNow := func() {
		watched.handshaking.close()
		server.Stop()
	}
	run := func(ctx context.Context, ready func()) error {
		if based, ok := server.(interface{ SetBaseContext(context.Context) }); ok {
			based.SetBaseContext(requestValues(ctx))
		}
		ready()
		return task.Blocking(context.WithoutCancel(ctx), func() error {
			defer context.AfterFunc(ctx, stopNow)()
			err := server.Serve(watched)
			if stopping.Load() || ctx.Err() != nil { // Serve fails if the stop has come first
				return nil
			}
			return err
		})
	}
	stop := func(ctx context.Context) error {
		stopping.Store(true)
		defer context.AfterFunc(ctx, stopNow)() // Run may have failed, and left calls behind
		return task.Blocking(ctx, func() error {
			watched.handshaking.close()
			server.GracefulStop()
			return nil
		})
	}
	return Part{Name: name, Run: run, Stop: stop, listener: listener}.withSource(callsite.Caller())
}
