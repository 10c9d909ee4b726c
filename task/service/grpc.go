package service

import (
	"context"
	"fmt"
	"net"
	"sync/atomic"

	"github.com/cotask/cotask/internal/observe/callsite"
	"github.com/cotask/cotask/task"
)

// A GRPCServer is a *grpc.Server.
type GRPCServer interface {
	Serve(net.Listener) error
	GracefulStop()
	Stop()
}

// GRPC returns a part that serves on listener, and closes it. It takes server over, and cannot be
// restarted. When the service stops, calls have the part's Grace to finish, and are then cancelled.
// A connection that has yet to finish its handshake is closed at once.
//
// If server is from taskgrpc.NewServer, its calls get the values of the context that Run was given, and
// can use [Stopping]. A plain *grpc.Server offers no way to pass values to its calls.
//
// The server gets each connection in a wrapper, whose method NetConn returns the listener's own.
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
