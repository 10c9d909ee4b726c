// Consumer reads payments from a JetStream queue and writes them to a ledger in batches. It keeps
// each account's payments in order, and acknowledges a message only once it has been written.
// On SIGTERM or Ctrl-C it takes no more messages, and finishes those that it has taken.
//
// Usage:
//
//	consumer [-url URL] [-produce=false]
//
// It needs no set-up: it embeds a NATS server, and publishes payments of its own. With -url it uses
// your server, which must be NATS 2.14 or later, and creates the stream COTASK_PAYMENTS there.
// The ledger is only in memory, so replace it before you feed this program anything of value.
//
// Start reading at pipeline.go, and then service.go.
//
// # Order
//
// JetStream delivers each message at least once, and makes its first deliveries in the order of the
// stream. It does not keep that order for redeliveries. A message that was refused with Nak comes
// back behind those that are already on their way, in the order of the refusals. One that was lost
// with a connection or a process comes back only after AckWait, and later ones overtake it
// meanwhile. MapByKey keeps the order in which messages arrive, and cannot repair that.
//
// So this program follows four rules:
//
//   - Any failure ends the whole run of the pipeline, so that nothing later is written.
//     It never calls Nak.
//   - Each run first resets the JetStream consumer to the oldest message that has not been
//     acknowledged. All that the last run left behind then comes again, at once and in order.
//   - JetStream numbers its deliveries. If one is out of sequence, the run fails.
//   - The ledger remembers the last message of each account, and skips those that it has had.
//
// The order holds only while one process reads the queue, so stop the old process before you start
// a new one. To use several, divide the accounts among consumers with different subject filters.
//
// # Bad messages
//
// A message that cannot be decoded would fail every run. It is written to the ledger as rejected,
// with its bytes, and acknowledged like any other. The account's later payments go on without it.
package main
