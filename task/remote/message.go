package remote

import (
	"encoding/json"

	"github.com/cotask/cotask/task/remote/internal/varint"
)

// A message goes through a session. The kind says which fields it uses.
type message struct {
	kind    kind
	run     uint64 // the worker's number for a claim, and for the call that it gets with that
	number  uint64
	text    []byte
	payload []byte
}

type kind uint64

// A worker sends these.
const (
	kindHello       kind = iota + 1 // text is the worker's name, for people
	kindClaim                       // text is the name of a definition, and number is that of the ticket or zero
	kindNestedClaim                 // as kindClaim, but for a call that the worker's own bodies wait for
	kindResult                      // payload is the encoded result
	kindFailure                     // text is a failure, as JSON
	kindGiveBack                    // the body has not begun, and never will
)

// A caller sends these.
const (
	kindCall       kind = iota + 32 // payload is the encoded argument, text a background as JSON, and number the deadline or zero
	kindCallOfMany                  // as kindCall, and more calls of that name are waiting
	kindRefusal                     // the caller has no call for the claim
	kindCancel                      // text is the cause: a failure, as JSON
)

// A background is what a body inherits from its caller, beside the deadline.
type background struct {
	Via   []string          `json:"via,omitempty"` // the IDs of the workers whose bodies wait for the call
	Trace map[string]string `json:"trace,omitempty"`
}

func (m message) encode() []byte {
	const numbers = 32
	b := varint.Append(make([]byte, 0, numbers+len(m.text)+len(m.payload)), uint64(m.kind), m.run, m.number)
	return append(varint.AppendBytes(b, m.text), m.payload...)
}

// decodeMessage returns a message with no kind if b is not one.
func decodeMessage(b []byte) message {
	r := varint.Reader{Rest: b}
	m := message{kind: kind(r.Number()), run: r.Number(), number: r.Number(), text: r.Bytes()}
	if r.Failed {
		return message{}
	}
	m.payload = r.Rest
	return m
}

// toJSON is for the types of this package, which cannot fail to encode.
func toJSON[T notice | background | failure](v *T) []byte {
	b, _ := json.Marshal(v)
	return b
}
