package point

import (
	"reflect"
	"slices"

	"github.com/cotask/cotask/internal/bubble"
)

// Channel operations stay real, since code that is not instrumented may be at the other end. In a
// run they are done here, and the statement gets a stand-in channel that plays back the result.

// From is for the operand of a receive.
func From[E any](ch <-chan E) <-chan E {
	if g := bubble.Current(); g != nil {
		return receive(g, ch)
	}
	return ch
}

func receive[E any](g *bubble.Goroutine, ch <-chan E) <-chan E {
	standIn := make(chan E, 1)
	g.Run.Block(g, "receive", 1, func(int) {
		if v, ok := <-ch; ok {
			standIn <- v
		} else {
			close(standIn)
		}
	})
	return standIn
}

// WithZero is for a range over ch whose variable all iterations share.
func WithZero[E any](ch <-chan E) (_ <-chan E, zero E) { return ch, zero }

// Close is close.
func Close[E any](ch chan<- E) {
	Here("close")
	close(ch)
}

// A Sender is a channel whose element type has been inferred, so that a value converts to it as in a send.
type Sender[E any] struct{ ch chan<- E }

// To is for the channel of a send.
func To[E any](ch chan<- E) Sender[E] { return Sender[E]{ch} }

// Send sends v.
func (s Sender[E]) Send(v E) {
	if g := bubble.Current(); g != nil {
		g.Run.Block(g, "send", 1, func(int) { s.ch <- v })
		return
	}
	s.ch <- v
}

// Case is for the channel of a select's case that sends. If v is not the value, Value gives that.
func (s Sender[E]) Case(v E) chan<- E {
	if g := bubble.Current(); g != nil {
		return sendCase(g, s.ch, v)
	}
	return s.ch
}

// CaseOfValue is Case, when Value follows.
func (s Sender[E]) CaseOfValue() chan<- E {
	var later E
	return s.Case(later)
}

func sendCase[E any](g *bubble.Goroutine, ch chan<- E, v E) chan<- E {
	standIn := make(chan E, 1)
	standIn <- v
	g.Cases = append(g.Cases, bubble.Case{
		SelectCase: reflect.SelectCase{Dir: reflect.SelectSend, Chan: reflect.ValueOf(ch), Send: reflect.ValueOf(&v).Elem()},
		Choose:     func(reflect.Value, bool) { <-standIn },
	})
	return standIn
}

// Value is for the value of a select's case that sends.
func Value[T any](v T) T {
	if g := bubble.Current(); g != nil {
		g.Cases[len(g.Cases)-1].Send = reflect.ValueOf(new(v)).Elem()
	}
	return v
}

// Case is for the channel of a select's case that receives.
func Case[E any](ch <-chan E) <-chan E {
	if g := bubble.Current(); g != nil {
		return receiveCase(g, ch)
	}
	return ch
}

func receiveCase[E any](g *bubble.Goroutine, ch <-chan E) <-chan E {
	standIn := make(chan E, 1)
	g.Cases = append(g.Cases, bubble.Case{
		SelectCase: reflect.SelectCase{Dir: reflect.SelectRecv, Chan: reflect.ValueOf(ch)},
		Choose: func(v reflect.Value, ok bool) {
			if ok {
				reflect.ValueOf(standIn).Send(v)
			} else {
				close(standIn)
			}
		},
	})
	return standIn
}

// Select is the channel of one more case, after the n that a select has. It is evaluated last, so
// it makes the choice, and readies that case's stand-in. It is never ready itself.
func Select(n int, hasDefault bool) <-chan struct{} {
	if g := bubble.Current(); g != nil {
		choose(g, n, hasDefault)
	}
	return nil
}

func choose(g *bubble.Goroutine, n int, hasDefault bool) {
	var cases []bubble.Case
	var all []reflect.SelectCase
	for _, c := range g.Cases[len(g.Cases)-n:] {
		if !c.Chan.IsNil() {
			cases, all = append(cases, c), append(all, c.SelectCase)
		}
	}
	g.Cases = slices.Delete(g.Cases, len(g.Cases)-n, len(g.Cases))
	g.Run.Block(g, "select", len(cases), func(first int) {
		for step := range cases {
			c := cases[(first+step)%len(cases)]
			if chosen, v, ok := reflect.Select([]reflect.SelectCase{c.SelectCase, {Dir: reflect.SelectDefault}}); chosen == 0 {
				c.Choose(v, ok)
				return
			}
		}
		if !hasDefault {
			chosen, v, ok := reflect.Select(all)
			cases[chosen].Choose(v, ok)
		}
	})
}
