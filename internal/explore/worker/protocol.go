// Package worker is the part of tasktest -explore that is inside a test binary.
//
// The command starts the binary in two ways. First it starts workers, which read jobs from their standard
// input and explore. Then it runs the tests as go test does, and each test reports what was found in it.
// Like package explore, this one is compiled into the standard library, and must import nothing else.
package worker

import (
	"encoding/json"
	"hash/crc32"
	"time"

	"github.com/cotask/cotask/internal/explore"
)

// ordersVariable is the environment variable that has a process's Orders.
const ordersVariable = "TASKTEST_ORDERS"

// Orders say what a test binary is started for. One of Serve, Replay and VerdictFile is set.
type Orders struct {
	Serve       bool
	Replay      string // a token
	VerdictFile string // has a map from the name of a test to its Verdict

	Timers bool // may overtake goroutines that could run
	Leaks  bool // are failures
}

// Env returns the orders as an entry of an environment.
func (o Orders) Env() string {
	text, _ := json.Marshal(o)
	return ordersVariable + "=" + string(text)
}

// A Job is a line of a worker's input. One of Search, Try and Replay is set.
type Job struct {
	Test   string
	Search *Search
	Try    *explore.Schedule // is one run
	Replay *explore.Schedule // for the report
	Cold   bool              // Try is to do without a first plain run
}

// A Search runs schedules until one fails.
type Search struct {
	Seed, Stream uint64 // each worker has a stream of its own
	Budget       time.Duration
}

// ReplyMark comes before each Reply in a worker's output, which the tests write to as well.
const ReplyMark = "\x00tasktest "

// A Reply is a worker's answer to a Job. It also sends one with Tests when it starts.
type Reply struct {
	ImportPath string
	Tests      []string

	WarmedUp bool // this is not the answer yet; it says that the output so far was that of another run

	Runs      int
	Skipped   bool
	Escape    string
	HadFailed bool             // the run has both escaped and failed, in either order
	Trace     explore.Trace    // of the last run
	Drawn     explore.Schedule // that the last run of a search was given; it has no Draw if that was the first
	Report    string           // of a replay that has failed

	Spent     bool // the process is of no more use
	Unsettled bool // the search has budget left, and should go on in a new process
}

// A Verdict is what exploring has found in a test.
type Verdict struct {
	Runs    int
	Skipped bool
	Reason  string // why it was not explored

	// Report is that of a failure. If there is a Reason too, the failure may be due to tasktest, so it is
	// shown only if the test fails or hangs without tasktest's schedules.
	Report string
}

// ID returns what a token has of a test's name.
func ID(test string) uint32 { return crc32.ChecksumIEEE([]byte(test)) }
