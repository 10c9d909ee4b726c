package remote

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
)

// refusals records what the server has refused on one connection. NATS tells that only to the connection's
// error handler, and to the code that has published or subscribed it looks as if nobody answered.
type refusals struct {
	mu  sync.Mutex
	all []refusal
}

type refusal struct {
	err            error
	subject        string // without the prefix of JetStream's API, which depends on the domain
	isSubscription bool
	at             time.Time
}

const (
	// mostRefusals bounds the record. The subjects of acknowledgements, for one, are all different.
	mostRefusals = 1000

	// refusalTime is how long a refusal to publish counts, since the permissions may be mended in the
	// meantime. A subscription that was refused stays dead.
	refusalTime = 5 * time.Second
)

var violation = regexp.MustCompile(`(Publish|Subscription) to "(?:\$JS\.(?:[^.]+\.)?API\.)?([^"]+)"`)

// note is a nats.ErrHandler.
func (r *refusals) note(_ *nats.Conn, _ *nats.Subscription, err error) {
	next := refusal{err: err, isSubscription: true, at: time.Now()}
	if parts := violation.FindStringSubmatch(err.Error()); parts != nil {
		next.subject, next.isSubscription = parts[2], parts[1] == "Subscription"
	} else if !errors.Is(err, nats.ErrMaxSubscriptionsExceeded) {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.all = slices.DeleteFunc(r.all, func(old refusal) bool {
		return old.isSubscription == next.isSubscription && old.subject == next.subject || old.hasExpired()
	})
	if len(r.all) < mostRefusals {
		r.all = append(r.all, next)
	}
}

func (r refusal) hasExpired() bool { return !r.isSubscription && time.Since(r.at) > refusalTime }

// find returns an error if the server has refused any subscription, or a message to one of the subjects.
// A subject that ends with a dot stands for all that begin with it.
func (r *refusals) find(subjects ...string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, refused := range r.all {
		matches := func(subject string) bool {
			return subject == refused.subject || strings.HasSuffix(subject, ".") && strings.HasPrefix(refused.subject, subject)
		}
		if refused.isSubscription || !refused.hasExpired() && slices.ContainsFunc(subjects, matches) {
			return fmt.Errorf("%w: %w", errUnusable, refused.err)
		}
	}
	return nil
}

// forgetSubscription is called when one is no longer needed, so that its refusal fails nothing else.
func (r *refusals) forgetSubscription(subject string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.all = slices.DeleteFunc(r.all, func(old refusal) bool { return old.isSubscription && old.subject == subject })
}
