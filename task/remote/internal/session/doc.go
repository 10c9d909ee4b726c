// Package session carries messages between two processes over a network that may lose them, as NATS does
// while a client reconnects. It also tells each process whether the other one still answers.
//
// A process has an [Endpoint], and a [Session] with each of its peers. What goes over the network is a
// frame: a header, followed by any number of messages or pieces of a large message.
//
// # Each message arrives once
//
// Every frame says which of the peer's frames was the last to arrive, and how many pieces have arrived in
// all. Frames arrive in the order in which they were sent, or not at all. So if a later frame has arrived
// and a piece has not, the piece was lost, and the sender sends it again. Nothing is ever sent again because
// of a timeout, so a slow link carries each byte once, and a peer that has gone is sent only pings.
//
// # Large messages do not delay pings
//
// A NATS connection is one TCP stream, in which a ping waits behind all that was written before it. So a
// sender announces how many bytes it has queued, and sends only as many as the receiver permits. Each
// Endpoint has one window for what it sends and one for what it receives, which all its sessions share.
// A few small messages may be sent without a permit, and they overtake the large ones.
//
// # Who is alive
//
// Every frame also repeats the time at which the peer sent its last frame, by the peer's own clock. A
// process therefore knows a moment at which the other one heard from it, and the clocks need not agree.
// [Session.Silence] is the time since that moment. A session closes once nothing has arrived for a lease,
// which cannot happen before the Silence at the other end has reached a lease too.
package session
