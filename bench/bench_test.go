package main

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// Each side checks its own answer, so this shows that every one gets it right.
func TestEverySideOfEveryWorkloadRuns(t *testing.T) {
	defer releaseAnts()
	defer lab.close()
	var rows []row
	for _, t := range tables() {
		rows = append(rows, t.rows...)
	}
	for _, r := range rows {
		if strings.HasPrefix(r.name, "skynet") {
			r = row{r.name, skynetting(withAll, 1000), []peer{{"errgroup", skynetting(withErrgroup, 1000), 0}}}
		}
		for _, side := range append(r.peers, peer{name: "cotask", run: r.ours}) {
			assert.NotPanics(t, func() { side.run(t.Context(), 2) }, "%s: %s", r.name, side.name)
		}
		releaseFixtures()
	}
	for _, s := range scalables() {
		assert.NotPanics(t, func() { s.at(100)(t.Context(), 1) }, s.name)
	}
}

func TestAWrongAnswerStopsTheRun(t *testing.T) {
	wrong := func(int) job { return func(context.Context, int) (int, error) { return 0, nil } }
	assert.PanicsWithValue(t, "got 0, want 3", func() { fanning(withAll, 3, none, wrong)(t.Context(), 1) })
}

// A goroutine takes more than 2,600 bytes.
func TestAQueuedTaskTakesAThirdOfWhatAGoroutineDoes(t *testing.T) {
	bytes, _ := queued(20_000)(t.Context())
	assert.Less(t, bytes, 850.0)
}
