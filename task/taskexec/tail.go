package taskexec

import (
	"strings"
	"unicode"
)

const tailSize = 4 << 10

// A tail is a writer that keeps the last tailSize bytes.
type tail struct {
	kept    []byte // up to twice as many
	written int64
}

func (t *tail) Write(p []byte) (int, error) {
	if len(t.kept) > tailSize {
		t.kept = append(t.kept[:0], t.Bytes()...)
	}
	t.kept = append(t.kept, p[max(len(p)-tailSize, 0):]...)
	t.written += int64(len(p))
	return len(p), nil
}

func (t *tail) Bytes() []byte { return t.kept[max(len(t.kept)-tailSize, 0):] }

// suffix returns what to add to an error's message.
func (t *tail) suffix() string {
	switch text := printable(strings.TrimSpace(string(t.Bytes()))); {
	case text == "":
		return ""
	case t.written > tailSize:
		return ": …" + text
	default:
		return ": " + text
	}
}

// printable replaces what would steer the terminal that an error is printed on.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsGraphic(r) || r == '\n' || r == '\t' {
			return r
		}
		return unicode.ReplacementChar
	}, strings.ReplaceAll(text, "\r\n", "\n"))
}
