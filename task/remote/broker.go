package remote

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
)

// A broker is what the protocol needs of NATS. It may lose, repeat or delay any message.
type broker interface {
	// listen calls handle, which must not block, with each frame for address. Listeners that are in one
	// group share the frames.
	listen(address, group string, handle func(frame []byte) (answer []byte)) (stop func(), err error)
	tell(address string, frame []byte)
	ask(address string, frame []byte, patience time.Duration) (answer []byte, err error)
	largestFrame() int

	// There is a queue for each name that a worker has declared.
	declare(ctx context.Context, name string) error
	exists(ctx context.Context, name string) (bool, error)
	push(ctx context.Context, name string, frame []byte) (position uint64, err error)
	holds(ctx context.Context, position uint64, frame []byte) (bool, error)
	remove(ctx context.Context, position uint64) error

	// open returns a tap that gives what it pulls to accept, which must not block.
	open(name string, accept func(delivery)) (tap, error)
}

// A tap takes frames from one queue.
type tap interface {
	// pull asks for n frames, and waits for them. It may return with fewer.
	pull(ctx context.Context, n int) error
	close()
}

// A delivery is a frame from a queue. Unless one of the functions is called, it comes again.
type delivery struct {
	frame          []byte
	done, handBack func()
}

var (
	errNobody   = errors.New("nobody listens")
	errUnusable = errors.New("NATS cannot be used") // and trying again will not help
)

// These are the addresses.
const everyCaller = "callers"

func peer(id string) string { return "peer." + id }

func serversOf(name string) string { return "serves." + escape(name) }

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
	longestOutage = 30 * time.Second
	retryPause    = 100 * time.Millisecond
)

// persist calls try until it succeeds, through an outage such as an election. It returns the last error.
func persist(ctx context.Context, try func() error) error {
	err := try()
	for began := time.Now(); err != nil && !errors.Is(err, errUnusable) && time.Since(began) < longestOutage && pause(ctx, retryPause); {
		if next := try(); ctx.Err() == nil || next == nil {
			err = next
		}
	}
	return err
}

// pause reports whether d has passed before ctx has ended.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
