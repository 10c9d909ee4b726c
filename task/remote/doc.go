// Package remote runs a function in another process, over NATS JetStream. A remote call is an
// ordinary [task.Task], so you can cancel it, give it a timeout, retry it or race it.
//
// # Making a call
//
// The process that awaits a call is the caller, and a process that runs the function is a worker.
// Both use [Define] to give the function a name, usually in a package that they share:
//
//	var resize = remote.Define("resize", resizeImage, remote.Limit(4))
//
// Each process makes one [Cluster] from its NATS connection. A worker then serves the definition:
//
//	cluster, err := remote.New(conn)
//	...
//	err = cluster.Serve(ctx, resize)
//
// A caller makes a task from the definition, and awaits the task:
//
//	small, err := resize.Task(cluster, image).Timeout(time.Minute).Await(ctx)
//
// The function that you give to Define is called the body. Its argument and its result travel as
// JSON, unless you choose another [Codec]. If the body returns an error, the caller gets an
// [*Error]. If the body panics, the panic is raised in the caller.
//
// To run NATS inside your own process, use package
// [github.com/cotask/cotask/task/remote/embedded]. In tests, use [InMemory], which needs no
// NATS.
//
// # Cancellation and lost workers
//
// Cancelling a call cancels the context of its body, and the call waits until the body has
// returned. A call lasts only as long as its caller. If the caller's process dies, the workers
// cancel the bodies of its calls.
//
// A caller and a worker ping each other while they have calls in common. The lease is how long the
// caller goes without hearing from a worker before it treats the worker as lost. It is 15 seconds
// unless you set [Lease]. A call whose worker is lost fails with [ErrWorkerLost], or goes to
// another worker if the definition is [Idempotent]. A lost worker may only be frozen or cut off, so
// the body may still be running when such a call returns.
//
// # How a call travels
//
// The caller keeps the only record of its calls. JetStream stores only tickets, and never an
// argument or a result. A ticket is a small message that says that a caller has a call of some name
// waiting.
//
//  1. The caller publishes a ticket to the stream.
//  2. A worker that has room pulls the ticket, and asks the caller for a call.
//  3. The caller sends its oldest waiting call of that name, with the argument. If no call is waiting
//     any more, the caller says so.
//  4. The worker runs the body and sends the result. If the worker can no longer start the body, it
//     gives the call back to the caller.
//
// A ticket that is delivered twice therefore does no harm, and the caller replaces any ticket that
// NATS has lost. A worker may also ask for a call without a ticket, either after a very quick body
// or to run a call that its own bodies are waiting for.
//
// The messages of steps 2 to 4 are ordinary NATS messages. This package delivers each of them once,
// keeps large messages from filling the link, and sends the pings. A worker cancels a caller's
// bodies when that caller has not answered for two thirds of a lease. The caller gives up on the
// worker after a whole lease.
//
// # Installing and upgrading
//
// This package is a module of its own, so that only the programs that use it depend on NATS. It
// uses cotask's internals, so always upgrade the two modules together.
//
// The manual covers NATS setups and permissions, the format of what is stored in JetStream, rolling
// deploys, and what cannot be promised:
// https://github.com/cotask/cotask/blob/main/docs/remote.md
package remote
