// Consumer is a complete queue consumer. It reads payments from a NATS JetStream queue, and writes
// them to a ledger in batches. It keeps the payments of each account in order, and acknowledges a
// message only after the message has been written. On SIGTERM or Ctrl-C, it stops taking messages
// and finishes the messages that it has already taken.
//
// Usage, from the root of the repository:
//
//	make consumer [ARGS='[-url URL] [-produce=false]']
//
// The program needs no setup. It runs an embedded NATS server, and publishes made-up payments
// unless you pass -produce=false. With -url, the program uses your server instead, and creates the
// stream COTASK_PAYMENTS there. Your server must be NATS 2.14 or later.
//
// The ledger is kept only in memory. Replace it with a database before you give this program
// messages that you cannot afford to lose.
//
// Start reading at pipeline.go, and then read service.go.
//
// # Keeping messages in order
//
// JetStream delivers each message at least once. First deliveries follow the order of the stream,
// but redeliveries do not:
//
//   - A message that was refused with Nak comes back behind the messages that are already on their
//     way. Several refused messages come back in the order in which they were refused.
//   - A message that was lost with a connection or a process comes back only after the AckWait
//     timeout. Later messages overtake it in the meantime.
//
// The pipeline uses stream.MapByKey, which keeps each account's messages in the order in which they
// arrive. MapByKey cannot correct messages that arrive in the wrong order, so this program follows
// four rules:
//
//   - Any failure ends the whole pipeline, so that no later message is written. The program never
//     calls Nak.
//   - Each time the pipeline starts, it resets the JetStream consumer to the oldest message that
//     has not been acknowledged. JetStream then redelivers all the unfinished messages at once, in
//     order.
//   - JetStream numbers its deliveries. If a delivery does not have the next number, the pipeline
//     fails.
//   - The ledger remembers the last message of each account, and skips any message that it has
//     already written.
//
// The order is guaranteed only while a single process reads the queue, so stop the old process
// before you start a new one. To use several processes, divide the accounts among JetStream
// consumers that have different subject filters.
//
// # Messages that cannot be decoded
//
// If a message that cannot be decoded counted as a failure, it would end the pipeline after every
// restart. So the program writes such a message to the ledger as rejected, together with its bytes,
// and acknowledges it like any other message. The account's later payments are processed as usual.
package main
