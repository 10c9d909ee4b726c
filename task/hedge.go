package task

import (
	"sync"
	"time"

	"github.com/cotask/cotask/promise"
)

// A hedge starts one more task whenever its delay passes without a start.
// The dispatcher itself starts one for each that ends.
type hedge struct {
	delay time.Duration

	mu    sync.Mutex
	timer *time.Timer // nil when not running
}

func (h *hedge) run(g *fanout) {
	h.mu.Lock()
	d := g.dispatch(promise.CurrentExecutor())
	gate := g.outer.Gate(promise.OpCallback)
	h.timer = time.AfterFunc(h.delay, func() {
		if gate.Pass(); g.untaken() > 0 {
			defer h.restart()
			d.advance()
		}
	})
	h.mu.Unlock()
	defer h.stop()
	d.join(promise.OpRace)
}

func (h *hedge) restart() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.timer != nil {
		h.timer.Reset(h.delay)
	}
}

func (h *hedge) stop() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.timer.Stop()
	h.timer = nil
}
