package supervisor

import (
	"fmt"
	"io"
	"os"
	"sync"
)

// A console keeps a line of progress at the bottom of a terminal. Anywhere else it shows nothing.
type console struct {
	terminal io.Writer // nil if there is none

	mu      sync.Mutex
	midLine bool // other output has not ended its line yet
}

func newConsole(f *os.File) *console {
	if info, err := f.Stat(); err == nil && info.Mode()&os.ModeCharDevice != 0 {
		return &console{terminal: f}
	}
	return new(console)
}

const clearLine = "\r\x1b[K"

// show replaces the line. It is cut to fit a narrow terminal.
func (c *console) show(progress string) {
	const width = 68
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.terminal == nil || c.midLine {
		return
	}
	if runes := []rune(progress); len(runes) > width {
		progress = string(runes[:width-1]) + "…"
	}
	if progress != "" {
		progress = "tasktest: " + progress
	}
	fmt.Fprint(c.terminal, clearLine, progress)
}

// beside returns a writer to w that clears the line first.
func (c *console) beside(w io.Writer) io.Writer {
	if c.terminal == nil {
		return w
	}
	return besideConsole{c, w}
}

type besideConsole struct {
	*console
	w io.Writer
}

func (b besideConsole) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.midLine {
		fmt.Fprint(b.terminal, clearLine)
	}
	b.midLine = len(p) > 0 && p[len(p)-1] != '\n'
	return b.w.Write(p)
}
