package remote

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
)

// A broker is what the protocol needs of NATS. Unless it is reliable, it may lose or delay any message,
// and may deliver a ticket any number of times. Any method may block for a few seconds.
type broker interface {
	// isReliable reports whether nothing can be lost, so that nobody needs a timer to look for that.
	isReliable() bool

	// lifetime returns a context that ends, with an errUnusable for its cause, when the connection is closed.
	lifetime() context.Context

	// maxPayload never blocks.
	maxPayload() int

	// listen calls handle with each message for address, and then answers if the message came from ask.
	// Listeners that are in one group share the messages. handle may keep the slice.
	listen(address, group string, handle func([]byte)) (stop func(), err error)
	tell(address string, data []byte)

	// These carry the frames of sessions. If nobody listens for the ID that a frame is sent to, the
	// sender's bounced may be called with that ID.
	listenForFrames(id string, handle func([]byte), bounced func(id string)) (stop func(), err error)
	sendFrame(from, to string, frame []byte)

	// ask returns nil if a listener has answered within askTime, and errNobody if there is none.
	ask(address string, data []byte) error

	// There is a queue of tickets for each name that a worker has declared.
	exists(name string) (bool, error)
	push(name string, ticket []byte, stored func(position uint64, err error)) // does not wait until it is stored
	holds(name string, position uint64, ticket []byte) (bool, error)

	// open returns a puller that gives each ticket to accept.
	open(name string, accept func(delivery)) (puller, error)
}

// A puller is a worker's end of one queue. Only one goroutine uses it.
type puller interface {
	// declare makes the queue, unless it exists.
	declare(ctx context.Context) error

	// pull asks for n tickets, and waits for them. It may return with fewer. When stopping ends, pull
	// returns as soon as no ticket can still be on its way. When ctx ends, it returns at once.
	pull(ctx, stopping context.Context, n int) error
	close()
}

// A delivery is a ticket that a worker has pulled. Unless one of the methods is called, it comes again after ackWait.
type delivery interface {
	data() []byte
	remove()
	putBack() // at the front of the queue
}

var (
	errNobody   = errors.New("nobody listens")
	errUnusable = errors.New("NATS cannot be used") // and trying again will not help
)

// everyCaller is the address for invitations.
const everyCaller = "callers"

// noticesFor and framesFor return the addresses of the caller or worker with that ID.
func noticesFor(id string) string { return "peer." + id }
func framesFor(id string) string  { return "session." + id }

// serversOf returns the address at which one of the workers that serve name answers. If the message is
// queueIsMissing, the worker also makes the queue again.
func serversOf(name string) string { return "serves." + escape(name) }

const queueIsMissing = "missing"

// escape makes a name fit for a subject, and for a file on a system that ignores case.
func escape(name string) string {
	var b strings.Builder
	for _, c := range []byte(name) {
		if 'a' <= c && c <= 'z' || '0' <= c && c <= '9' || c == '-' {
			b.WriteByte(c)
		} else {
			fmt.Fprintf(&b, "_%02x", c)
		}
	}
	return b.String()
}

const (
	// longestOutage is how long a call may fail to be queued, or a new worker to make its queues.
	longestOutage = 30 * time.Second

	retryPause = 100 * time.Millisecond

	// askTime is how long a caller waits for a worker at serversOf.
	askTime = 100 * time.Millisecond
)
