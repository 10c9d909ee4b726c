// Package remote runs tasks on worker processes, over NATS JetStream, and keeps cotask's rules.
//
//	var resize = remote.Define("resize", resizeImage, remote.Limit(4))
//
//	err := cluster.Serve(ctx, resize)                          // in a worker
//	out, err := resize.Task(cluster, in).Timeout(d).Await(ctx) // in a caller
//
// A [Cluster] comes from [New], with a connection of yours or of package embedded, or for a test
// from [InMemory]. A call lives only as long as its caller does. The function that a worker runs for a
// call is the call's body.
//
// docs/remote.md is the manual. It covers NATS set-ups and permissions, rolling deploys, and what
// cannot be promised.
//
// # How a call travels
//
// The caller keeps the only record of its calls. JetStream carries only tickets. A ticket is a small
// message which says that a caller has a call of some name waiting.
//
//  1. The caller publishes a ticket to the stream.
//  2. A worker that has room pulls the ticket, and sends the caller a claim.
//  3. The caller answers with the oldest call of that name, argument and all, or with a refusal if it has none.
//  4. The worker runs the body and sends the result. If it can no longer begin the body, it gives the call back.
//
// A ticket that is delivered twice therefore does no harm, and the caller replaces one that NATS has lost.
// A worker may also claim without a ticket: after a very quick body, or for a call that its own bodies wait for.
//
// The messages of steps 2 to 4 go through a session between the two processes, which delivers each of
// them once, keeps large ones from filling the link, and sends pings. A worker cancels its bodies when
// their caller has not answered for two thirds of a lease, and the caller gives up on the worker after a whole one.
package remote
