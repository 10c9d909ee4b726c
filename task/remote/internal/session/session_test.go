package session_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/cotask/cotask/task/remote/internal/session"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const lease = 6 * time.Second

// A side is one end of a pair. It records what arrives.
type side struct {
	*session.Endpoint
	session  *session.Session // the latest
	messages [][]byte
	states   []session.State
}

func (s *side) Receive(message []byte) { s.messages = append(s.messages, message) }

func (s *side) Check() {
	if n := len(s.states); n == 0 || s.states[n-1] != s.session.State() {
		s.states = append(s.states, s.session.State())
	}
}

func (s *side) do(fn func()) {
	s.Lock()
	fn()
	s.Unlock()
	synctest.Wait()
}

// A pair is two endpoints with a session between them. carry is given each frame, and a function that delivers it.
type pair struct {
	opener, acceptor side
	mu               sync.Mutex
	carry            func(deliver func())
}

func (p *pair) setNetwork(carry func(deliver func())) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.carry = carry
}

func perfect(deliver func()) { deliver() }

func inPair(t *testing.T, largestFrame int, test func(t *testing.T, p *pair)) {
	synctest.Test(t, func(t *testing.T) {
		p := &pair{carry: perfect}
		config := func(id string, to *side) session.Config {
			return session.Config{ID: id, Lease: lease, LargestFrame: func() int { return largestFrame }, Publish: func(_ string, frame []byte) {
				assert.LessOrEqual(t, len(frame), largestFrame)
				frame = bytes.Clone(frame)
				p.mu.Lock()
				defer p.mu.Unlock()
				p.carry(func() { to.Endpoint.Receive(frame) })
			}}
		}
		accepting := config("acceptor", &p.opener)
		accepting.Accept = func(s *session.Session) session.Handler { p.acceptor.session = s; return &p.acceptor }
		p.opener.Endpoint, p.acceptor.Endpoint = session.NewEndpoint(config("opener", &p.acceptor)), session.NewEndpoint(accepting)
		p.opener.do(func() { p.opener.session = p.opener.Open("acceptor", lease, &p.opener) })
		test(t, p)
		p.setNetwork(perfect)
		p.opener.do(p.opener.session.Close)
	})
}

func TestEachMessageArrivesOnceWhateverIsLostRepeatedOrDelayed(t *testing.T) {
	for seed := range uint64(20) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			largestFrame := []int{1000, 1 << 20}[seed%2]
			inPair(t, largestFrame, func(t *testing.T, p *pair) {
				flaws, random := rand.New(rand.NewPCG(seed, 1)), rand.New(rand.NewPCG(seed, 2))
				p.setNetwork(func(deliver func()) {
					switch flaws.IntN(30) {
					case 0:
					case 1:
						time.AfterFunc(time.Second, deliver)
					case 2:
						deliver()
						deliver()
					default:
						deliver()
					}
				})
				var want []string
				for i := range 60 {
					data := bytes.Repeat([]byte{byte(i)}, 1+random.IntN([]int{100, 10_000, 100 * min(largestFrame, 3000)}[i%3]))
					withdraws := random.IntN(4) == 0
					p.opener.do(func() {
						if m := p.opener.session.Send(data, nil); !withdraws || !m.Withdraw() {
							want = append(want, string(data))
						}
					})
					time.Sleep(time.Duration(random.IntN(100)) * time.Millisecond)
				}
				time.Sleep(10 * lease)
				p.acceptor.do(func() {
					var got []string
					for _, m := range p.acceptor.messages {
						got = append(got, string(m))
					}
					require.Len(t, got, len(want))
					assert.ElementsMatch(t, want, got)
				})
			})
		})
	}
}

func TestASessionWhosePeerHasGoneLagsFallsSilentAndCloses(t *testing.T) {
	inPair(t, 1<<20, func(t *testing.T, p *pair) {
		time.Sleep(10 * lease)
		p.setNetwork(func(func()) {})
		time.Sleep(lease * 5 / 6)
		p.opener.do(func() {
			assert.Equal(t, []session.State{session.Live, session.Lagging, session.Silent}, p.opener.states)
		})
		time.Sleep(lease / 3)
		p.opener.do(func() { assert.Equal(t, session.Closed, p.opener.session.State()) })
	})
}

func TestAMessageIsWithdrawnIfThePeerClosesWithoutIt(t *testing.T) {
	inPair(t, 1<<20, func(t *testing.T, p *pair) {
		var delivered, lost *session.Message
		p.opener.do(func() { delivered = p.opener.session.Send([]byte("delivered"), nil) })
		p.setNetwork(func(func()) {})
		p.opener.do(func() { lost = p.opener.session.Send([]byte("lost"), nil) })
		p.opener.do(func() { assert.False(t, lost.Withdraw(), "it may yet arrive") })
		p.setNetwork(perfect)
		p.acceptor.do(p.acceptor.session.Close)
		p.opener.do(func() {
			assert.True(t, lost.Withdraw())
			assert.False(t, delivered.Withdraw())
		})
	})
}

func TestRubbishHarmsNoSession(t *testing.T) {
	inPair(t, 1<<20, func(t *testing.T, p *pair) {
		random := rand.NewChaCha8([32]byte{})
		for size := range 5000 {
			rubbish := make([]byte, size%40)
			_, _ = random.Read(rubbish)
			p.opener.Endpoint.Receive(rubbish)
		}
		p.acceptor.do(func() { p.acceptor.session.SendUrgent([]byte("hello"), nil) })
		p.opener.do(func() { assert.Equal(t, [][]byte{[]byte("hello")}, p.opener.messages) })
	})
}
