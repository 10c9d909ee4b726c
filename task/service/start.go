package service

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"
)

// start returns once the part is ready, or ctx has ended, or the part has failed by being too slow.
func (in *instance) start(ctx context.Context) {
	if ctx.Err() != nil {
		return
	}
	in.started = true
	limited := ctx
	if in.ReadyWithin > 0 {
		var release context.CancelFunc
		limited, release = context.WithTimeout(ctx, in.ReadyWithin)
		defer release()
	}
	if in.group != nil {
		in.startMembers(limited)
	} else {
		in.launch()
		in.awaitReady(limited)
	}
	if ctx.Err() == nil && limited.Err() != nil {
		in.failUnready(fmt.Sprintf("within the %v of ReadyWithin", in.ReadyWithin))
	}
}

// slowStart is how long a part with no ReadyWithin may hold up the service before that is logged.
const slowStart = 30 * time.Second

func (in *instance) awaitReady(ctx context.Context) {
	if in.ReadyWithin == 0 {
		quiet, release := context.WithTimeout(ctx, slowStart)
		defer release()
		if in.ready.Wait(quiet) == nil || ctx.Err() != nil {
			return
		}
		slog.WarnContext(ctx, "cotask: part is not ready yet", "part", in.Name, "after", slowStart)
	}
	_ = in.ready.Wait(ctx)
}

// failUnready names the parts that have held up the start of in, unless their own failures have done so. If
// none was starting when the time ran out, it names the one that was next.
func (in *instance) failUnready(when string) {
	parts, text := in.leaves(), "it was not ready "+when
	first := slices.IndexFunc(parts, func(part *instance) bool { return !part.ready.IsSet() })
	for i, part := range parts {
		// The first is late even if it has got ready just now, since the parts after it have been skipped.
		isLate := i == first || part.started && !part.ready.IsSet()
		if !isLate || part.failed.Swap(true) {
			continue
		}
		if i > 0 && !part.started {
			part.fail(lateError(fmt.Sprintf("%s, which passed while part %q was starting", text, parts[i-1].Name)))
		} else {
			part.fail(lateError(text))
		}
	}
}
