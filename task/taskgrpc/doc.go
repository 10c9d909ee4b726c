// Package taskgrpc runs gRPC calls as tasks, in servers and in clients.
//
// The package is a separate module, so that the rest of cotask does not depend on gRPC:
//
//	go get github.com/cotask/cotask/task/taskgrpc@latest
//
// The module relies on implementation details of cotask, so always upgrade the two together.
//
// # Servers
//
// Call [NewServer] instead of [grpc.NewServer], and register your services as usual:
//
//	server := taskgrpc.NewServer()
//	shoppb.RegisterOrdersServer(server, orders)
//
// The server runs each call as a task, which is named after the method and continues the caller's
// trace. The tasks that a handler starts are children of the call's task. A handler may call
// task.Defer to register a cleanup, which is a function that runs when the call ends. If a handler
// panics, the call fails with the code Internal and the process keeps running.
//
// To start and stop the server with the rest of your program, pass it to service.GRPC.
//
// # Clients
//
// [UnaryClientInterceptor] gives each unary method a timeout, retries, and policies such as a
// circuit breaker or a rate limit. You describe those settings in a [Method]:
//
//	write := taskgrpc.Method{Timeout: time.Second}
//	read := taskgrpc.Method{
//		Timeout:    time.Second,
//		Idempotent: true,
//		Retry:      task.RetryPolicy{MaxAttempts: 3},
//	}
//	unary := taskgrpc.UnaryClientInterceptor(write, map[string]taskgrpc.Method{
//		"/shop.Orders/Get": read,
//	})
//	conn, err := grpc.NewClient(target, credentials, grpc.WithChainUnaryInterceptor(unary))
//
// The interceptor retries only the methods that you mark as idempotent. If the server asks for a
// delay before the next attempt, the interceptor waits at least that long.
//
// For streaming calls, [StreamClientInterceptor] sends the trace context to the server.
//
// The manual has more: https://github.com/cotask/cotask/blob/main/docs/grpc.md
package taskgrpc
