package taskdebug

import (
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// otherNames stands for the names that an index has no room for.
const otherNames = "(other names)"

// An index has a T for each task name, up to some number of them. Tasks read it without a lock.
type index[T interface{ isIdle(now time.Duration) bool }] struct {
	entries  atomic.Pointer[map[string]T] // replaced, and never changed
	fullTill atomic.Int64                 // there is no point in looking for an idle name before then

	mu sync.Mutex // for writers
}

func (x *index[T]) all() map[string]T {
	if entries := x.entries.Load(); entries != nil {
		return *entries
	}
	return nil
}

// get returns the entry for name. If that is new, and most names are in use, it returns that of otherNames.
func (x *index[T]) get(name string, now time.Duration, most int, create func(name string) T) T {
	if len(name) > mostText {
		name = clip(name)
	}
	if entry, ok := x.all()[name]; ok {
		return entry
	}
	if other, ok := x.all()[otherNames]; ok && now < time.Duration(x.fullTill.Load()) {
		return other
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	entries := maps.Collect(maps.All(x.all()))
	if len(entries) >= most {
		maps.DeleteFunc(entries, func(_ string, entry T) bool { return entry.isIdle(now) })
	}
	if _, ok := entries[name]; !ok && len(entries) >= most {
		name = otherNames
		x.fullTill.Store(int64(now + window))
	}
	if _, ok := entries[name]; !ok {
		name = strings.Clone(name) // the name may be part of something large
		entries[name] = create(name)
	}
	x.entries.Store(&entries)
	return entries[name]
}
