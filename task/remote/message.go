package remote

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"time"
)

const version = 1

// A message is a line of JSON, and then an argument or a result as it was encoded. As bytes it is a frame.
//
// Every version of the protocol must keep "v", "from" and "ticket", and the subjects. With those a worker
// can tell a caller that it does not speak its version.
type message struct {
	Version int    `json:"v"`
	Kind    kind   `json:"kind,omitempty"` // an answer has none
	From    string `json:"from,omitempty"` // the sender's id
	claim

	Name   string            `json:"name,omitempty"`
	Lease  time.Duration     `json:"lease,omitempty"`
	Via    []string          `json:"via,omitempty"` // the workers whose bodies wait for a call
	Trace  map[string]string `json:"trace,omitempty"`
	Worker string            `json:"worker,omitempty"` // for people
	Room   map[string]int    `json:"room,omitempty"`   // by name
	Claims []claim           `json:"claims,omitempty"`

	Refused  bool          `json:"refused,omitempty"`
	TimeLeft time.Duration `json:"time_left,omitempty"` // zero for no deadline

	payload []byte
}

// A claim is one delivery of one call.
type claim struct {
	Ticket  uint64   `json:"ticket,omitempty"` // the caller's number for the call
	Run     uint64   `json:"run,omitempty"`    // the worker's for the delivery
	Failure *failure `json:"failure,omitempty"`
}

type kind string

const (
	// From a caller.
	kindCall   kind = "call"   // Ticket, Name, Lease, Via, Trace and the argument
	kindCancel kind = "cancel" // a claim, whose Failure is the cause

	// From a worker.
	kindClaim      kind = "claim"      // a claim and Worker. The answer has Refused or TimeLeft.
	kindPing       kind = "ping"       // Claims. The answer has those to cancel.
	kindResult     kind = "result"     // a claim, with a Failure or the result. The answer may have Refused.
	kindInvitation kind = "invitation" // Room, for the calls that its bodies wait for
)

func (m message) frame() []byte {
	m.Version = version
	head, _ := json.Marshal(&m) // which has nothing that can fail
	return append(append(head, '\n'), m.payload...)
}

// parse returns what it could read even with an error.
func parse(frame []byte) (*message, error) {
	m := new(message)
	head, payload, _ := bytes.Cut(frame, []byte("\n"))
	err := json.Unmarshal(head, m)
	m.payload = payload
	switch {
	case m.From != "" && !isToken(m.From): // it becomes part of a subject
		return m, errors.New("the sender is no peer")
	case m.Version != 0 && m.Version != version:
		return m, fmt.Errorf("%w: %d, where this process has %d", ErrVersion, m.Version, version)
	case m.Version == 0 && err == nil:
		return m, errors.New("it has no version")
	}
	return m, err
}
