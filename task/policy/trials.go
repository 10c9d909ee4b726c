package policy

import (
	"sync"

	"github.com/cotask/cotask/internal/failure/errtree"
)

// A trial is a call that a half-open breaker has allowed, and whose result it waits for.
type trial struct {
	key        trialKey
	done       func(error)
	lastResult error // of the latest call that left the trial unfinished
}

// A trialKey identifies a breaker, and the state in which it allowed a trial.
type trialKey struct{ breaker, state any }

func keyOf[State comparable](b TwoStepBreaker[State], state State) trialKey {
	return trialKey{errtree.Identity(b), state}
}

// unfinishedTrials holds each trial whose call said nothing about the backend, until another call
// takes it over. A breaker cannot be told that a trial did not count: a success would close it, a failure would open
// it, and silence would leave it refusing every call for ever.
//
// The trials are kept here and not in a policy, since a program may call Breaker for each task.
var unfinishedTrials = trialStore{byBreaker: map[trialKey][]*trial{}}

type trialStore struct {
	mu        sync.Mutex
	byBreaker map[trialKey][]*trial
}

// mostBreakers bounds the memory that is held for breakers which are never used again.
const mostBreakers = 4096

// put stores t. If there is no room, it returns the trials of some other breaker, which the caller
// has to finish.
func (s *trialStore) put(t *trial) (evicted []*trial) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byBreaker[t.key] == nil && len(s.byBreaker) == mostBreakers {
		for key, trials := range s.byBreaker {
			delete(s.byBreaker, key)
			evicted = trials
			break
		}
	}
	s.byBreaker[t.key] = append(s.byBreaker[t.key], t)
	return evicted
}

// take removes and returns a trial, or returns nil.
func (s *trialStore) take(key trialKey) *trial {
	s.mu.Lock()
	defer s.mu.Unlock()
	trials := s.byBreaker[key]
	switch len(trials) {
	case 0:
		return nil
	case 1:
		delete(s.byBreaker, key)
	default:
		s.byBreaker[key] = trials[1:]
	}
	return trials[0]
}

func (s *trialStore) drop(key trialKey) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.byBreaker, key)
}
