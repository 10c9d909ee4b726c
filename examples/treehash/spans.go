package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
)

// siblingsShown is how many children of a span are printed: the slowest.
const siblingsShown = 5

func printSpans(w io.Writer, spans []sdktrace.ReadOnlySpan) {
	children := map[trace.SpanID][]sdktrace.ReadOnlySpan{}
	for _, s := range spans {
		parent := s.Parent().SpanID()
		children[parent] = append(children[parent], s)
	}
	took := func(s sdktrace.ReadOnlySpan) time.Duration { return s.EndTime().Sub(s.StartTime()) }

	var printBelow func(parent trace.SpanID, indent string)
	printBelow = func(parent trace.SpanID, indent string) {
		siblings := children[parent]
		if len(siblings) > siblingsShown {
			slices.SortFunc(siblings, func(a, b sdktrace.ReadOnlySpan) int { return cmp.Compare(took(b), took(a)) })
			defer fmt.Fprintf(w, "%sand %d quicker\n", indent, len(siblings)-siblingsShown)
			siblings = siblings[:siblingsShown]
		}
		for _, s := range siblings {
			fmt.Fprintf(w, "%s%s %v", indent, s.Name(), took(s).Round(time.Microsecond))
			for _, a := range s.Attributes() {
				fmt.Fprintf(w, " %s=%q", a.Key, a.Value.String())
			}
			fmt.Fprintln(w)
			printBelow(s.SpanContext().SpanID(), indent+"  ")
		}
	}
	printBelow(trace.SpanID{}, "")
}
