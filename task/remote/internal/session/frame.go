package session

import (
	"time"

	"github.com/cotask/cotask/task/remote/internal/varint"
)

// A header begins each frame.
type header struct {
	sender   string // the ID of its Endpoint
	from, to uint64 // the numbers that the two ends have for the session; to is zero until the peer has answered
	flags    uint64

	number, echoedNumber uint64        // of this frame, and of the last one that has arrived from the peer
	clock, echoedClock   time.Duration // when each of those was sent
	held                 time.Duration // how long ago that one arrived
	largestFrame         uint64        // that the sender's server takes

	received   uint64 // how many pieces have arrived from the peer
	firstPiece uint64 // how many pieces come before those in this frame

	queued, permitted uint64 // bytes of large messages since the session opened, towards the peer and from it
}

// These are the flags of a header.
const (
	wantsAnswer = 1 << iota
	closes      // this is the sender's last frame
	isUnknown   // the sender has no such session, so the rest of the header is empty
)

// largestHeader leaves room for an ID of 64 bytes, and for the flags and the length of one piece.
const largestHeader = 220

func (h *header) appendTo(b []byte) []byte {
	return varint.Append(varint.AppendBytes(b, h.sender), h.from, h.to, h.flags, h.number, h.echoedNumber,
		uint64(h.clock), uint64(h.echoedClock), uint64(h.held), h.largestFrame, h.received, h.firstPiece, h.queued, h.permitted) //nolint:gosec // a clock is not negative
}

func readHeader(r *varint.Reader) header {
	return header{
		sender: string(r.Bytes()), from: r.Number(), to: r.Number(), flags: r.Number(), number: r.Number(), echoedNumber: r.Number(),
		clock: time.Duration(r.Number()), echoedClock: time.Duration(r.Number()), held: time.Duration(r.Number()), //nolint:gosec // as appendTo wrote them
		largestFrame: r.Number(), received: r.Number(), firstPiece: r.Number(), queued: r.Number(), permitted: r.Number(),
	}
}

// These are the flags of a piece. A piece that has none of them is a whole small message.
const (
	isLarge = 1 << iota // it counts against the windows
	isFirst
	isLast
)
