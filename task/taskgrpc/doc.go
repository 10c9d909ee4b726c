// Package taskgrpc makes a gRPC call a task, on the server and on the client.
//
// # Servers
//
// Use [NewServer] in place of grpc.NewServer. Each call then runs as a task that is named by its
// method, in the caller's trace. The tasks that a handler starts are that task's children, a handler
// may call task.Defer, and a panic fails the call with the code Internal and not the process.
//
// # Clients
//
// [UnaryClientInterceptor] gives each method a timeout, policies such as a circuit breaker, and
// retries. It retries only the methods that are marked as idempotent, and waits for as long as
// the server asks. [StreamClientInterceptor] passes the trace on to streaming calls.
//
// The package is a module of its own, so that the rest of cotask does not depend on gRPC.
// There is a guide in docs/grpc.md.
package taskgrpc
