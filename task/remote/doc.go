// Package remote runs tasks on worker processes, over NATS JetStream, and keeps cotask's rules.
//
//	var resize = remote.Define("resize", resizeImage, remote.Limit(4))
//
//	err := cluster.Serve(ctx, resize)                          // in a worker
//	out, err := resize.Task(cluster, in).Timeout(d).Await(ctx) // in a caller
//
// A [Cluster] comes from [New], with a connection of yours or of package embedded, or for a test
// from [InMemory]. A call lives only as long as its caller does.
//
// # The protocol
//
// The caller is the only authority on its calls. JetStream carries each to a worker, which claims
// it from the caller before it runs anything. A caller grants one claim, so a message may be
// delivered any number of times, and one that has been lost is simply sent again.
//
// While bodies run, the worker pings their caller six times in a lease. It cancels them once two
// thirds of a lease have gone by with no answer, and the caller gives up on it after a whole one.
//
// See docs/remote.md for the way to production, and for what cannot be promised.
package remote
