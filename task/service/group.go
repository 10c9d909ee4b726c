package service

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/cotask/cotask/internal/observe/callsite"
	"github.com/cotask/cotask/task/tasksync"
)

// InOrder returns one part that is made of several. It starts each once the last is ready, and stops
// them in reverse, as [Run] does. It is ready when all of them are. If one fails, the whole service
// stops in its usual order.
//
// If you give the result a Grace, that bounds its whole stop, while each of its parts still has its own
// as well. When it runs out, that is an error, and every Stop and Run that is left gets a context that
// has ended. They then have 100 ms in all to stop in order, after which none waits for another.
// Use this to fit the time that your platform allows:
//
//	all := service.InOrder("shop", database, orders, api, readiness)
//	all.Grace = 25 * time.Second
//	err := service.RunUntilSignal(ctx, all)
//
// The result may also have a ReadyWithin. It cannot have a Run, a Stop or a Restart of its own.
func InOrder(name string, parts ...Part) Part {
	return Part{Name: name, group: &group{parts: slices.Clone(parts)}}
}

// Together is [InOrder] for parts that do not need each other. It starts them all at once, and stops them
// all at once, so their times do not add up.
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
