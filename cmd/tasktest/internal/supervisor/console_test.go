package supervisor

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestProgressNeverMixesWithOtherOutput(t *testing.T) {
	var screen strings.Builder
	c := &console{terminal: &screen}
	c.show("one")
	fmt.Fprint(c.beside(&screen), "half a ")
	c.show("two")
	fmt.Fprint(c.beside(&screen), "line\n")
	c.show("")
	assert.Equal(t, clearLine+"tasktest: one"+clearLine+"half a line\n"+clearLine, screen.String())
}

func TestThereIsNoProgressWithoutATerminal(t *testing.T) {
	var log strings.Builder
	c := new(console)
	c.show("one")
	fmt.Fprint(c.beside(&log), "line\n")
	assert.Equal(t, "line\n", log.String())
}
