package remote

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"time"
)

const version = 2

// A notice is a message that goes outside any session, so it may be lost, and may come from another
// version of this package. It is one line of JSON. There are four kinds:
//
//   - A ticket, in the stream, has Ticket and Lease.
//   - An invitation, from a worker to every caller, has Names. See nested.go.
//   - An offer answers an invitation, and has Name, Calls and Lease.
//   - A worker answers a ticket of another version with a notice that has only the Ticket.
//
// Every version of the protocol must keep "v", "from" and "ticket", the subjects that notices go to, and the
// last kind of notice. That is how a caller learns of ErrVersion.
type notice struct {
	Version int    `json:"v"`
	From    string `json:"from"` // the sender's ID
	Ticket  uint64 `json:"ticket,omitempty"`

	Lease time.Duration `json:"lease,omitempty"`
	Name  string        `json:"name,omitempty"`
	Calls int           `json:"calls,omitempty"`
	Names []string      `json:"names,omitempty"`
}

func (n notice) encode() []byte {
	n.Version = version
	return toJSON(&n)
}

// decodeNotice returns what it could read even with an error.
func decodeNotice(b []byte) (notice, error) {
	var n notice
	line, _, _ := bytes.Cut(b, []byte("\n")) // in version 1 an argument follows
	err := json.Unmarshal(line, &n)
	switch {
	case !isName(n.From): // it becomes part of a subject
		return n, errors.Join(errors.New("it names no sender"), err)
	case n.Version == 0:
		return n, errors.Join(errors.New("it has no version"), err)
	case n.Version != version:
		return n, fmt.Errorf("%w: %d, where this process has %d", ErrVersion, n.Version, version)
	}
	return n, err
}
