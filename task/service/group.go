package service

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/cotask/cotask/internal/observe/callsite"
	"github.com/cotask/cotask/task/tasksync"
)

// InOrder combines parts into a group, which is itself a part. Like [Run], the group starts each
// part when the previous part is ready, and stops the parts in reverse order. The group is ready
// when all of its parts are ready. If one of them fails, the whole service stops in its usual
// order.
//
// Set the group's Grace to limit how long the whole group may take to stop, for example to exit
// before your platform kills the process:
//
//	all := service.InOrder("shop", database, orders, api, readiness)
//	all.Grace = 25 * time.Second
//	err := service.RunUntilSignal(ctx, all)
//
// Each part still has its own grace period as well. If the group's grace period runs out, the
// service records an error, and every remaining Stop and Run in the group gets a context that is
// already cancelled. The remaining parts then have 100 ms in total to end in order. After those 100
// ms, no part waits for another.
//
// You may also set the group's ReadyWithin. A group cannot have a Run, a Stop or a Restart of its
// own.
func InOrder(name string, parts ...Part) Part {
	return Part{Name: name, group: &group{parts: slices.Clone(parts)}}
}

// Together combines parts that do not depend on each other into a group. The group starts all of
// its parts at the same time and stops them all at the same time, so their startup times and grace
// periods do not add up. In every other way it is like a group made by [InOrder].
func Together(name string, parts ...Part) Part {
	return Part{Name: name, group: &group{parts: slices.Clone(parts), together: true}}.withSource(callsite.Caller())
}

type group struct {
	parts    []Part
	together bool
}

func (in *instance) startMembers(ctx context.Context) {
	in.forEach(ctx, "start", in.members, func(member *instance) { member.start(ctx) })
}

func (in *instance) stopMembers(ctx context.Context, cutOff time.Time) {
	own := time.Now().Add(in.Grace)
	isBounded := in.Grace > 0 && (cutOff.IsZero() || own.Before(cutOff))
	if isBounded {
		cutOff = own
	}
	members := slices.Clone(in.members)
	slices.Reverse(members)
	in.forEach(ctx, "stop", members, func(member *instance) { member.stop(ctx, cutOff) })
	if isBounded && time.Until(cutOff) <= 0 {
		in.fail(lateError(fmt.Sprintf("its parts had not all stopped after its Grace of %v", in.Grace)))
	}
}

// forEach calls fn with each of the members, in turn or all at once, and waits for the calls.
func (in *instance) forEach(ctx context.Context, verb string, members []*instance, fn func(*instance)) {
	if !in.group.together {
		for _, member := range members {
			fn(member)
		}
		return
	}
	calls := tasksync.NewLatch(len(members))
	for _, member := range members {
		in.service.spawn(verb+" a part of "+in.Name, in.source, func(context.Context) error {
			defer calls.CountDown()
			fn(member)
			return nil
		})
	}
	_ = calls.Wait(context.WithoutCancel(ctx))
}

// leaves returns, in order, every part inside in that is not itself a group. If in is not a group, it returns in.
func (in *instance) leaves() (all []*instance) {
	if in.group == nil {
		return []*instance{in}
	}
	for _, member := range in.members {
		all = append(all, member.leaves()...)
	}
	return all
}
