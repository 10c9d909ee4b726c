package taskdebug

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"time"
)

// A group is siblings that are alike, with the children of them all. Folding is what
// keeps 100,000 tasks to a screenful.
type group struct {
	*Task    // the oldest
	Count    int
	Unfolded bool // its children are its members
	Children []group
	Omitted  int // children that there was no room for

	// The page knows a row again by these. The first stays the same when the tasks' state changes,
	// and the second is unique among siblings.
	Path, Key string

	now time.Time
}

const (
	mostGroups   = 2000
	mostSiblings = 100
	mostLevels   = 60
)

// A folder folds the tasks that match a filter, with their ancestors and descendants.
type folder struct {
	*tree
	shown    map[*Task]bool // nil for all
	unfolded []string
	room     int
}

func (s *Snapshot) fold(by filter, unfolded []string) (root group, matches int) {
	f := &folder{tree: newTree(s.Tasks), unfolded: unfolded, room: mostGroups}
	matches = len(s.Tasks)
	if by != "" {
		matches = f.filter(by)
	}
	root.now = s.Time
	f.fill(&root, f.alike([]*Task{{}}), 0)
	return root, matches
}

func (f *folder) filter(by filter) (matches int) {
	var found []*Task
	for i := range f.tasks {
		if by.matchesTask(&f.tasks[i]) {
			found = append(found, &f.tasks[i])
		}
	}
	f.shown = map[*Task]bool{}
	for pending := slices.Clone(found); len(pending) > 0; {
		t := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		if !f.shown[t] {
			f.shown[t], pending = true, append(pending, f.children[t.ID]...)
		}
	}
	for _, t := range found {
		for t = f.byID[t.ParentID]; t != nil && !f.shown[t]; t = f.byID[t.ParentID] {
			f.shown[t] = true
		}
	}
	return len(found)
}

// alike sorts the children of the parents into those that can share a row.
func (f *folder) alike(parents []*Task) (alike [][]*Task) {
	type likeness struct {
		name, defined, doing, executor string
		branch, cancelled, cleaningUp  bool
	}
	index := map[likeness]int{}
	for _, parent := range parents {
		for _, t := range f.children[parent.ID] {
			if f.shown != nil && !f.shown[t] {
				continue
			}
			like := likeness{t.Name, t.Defined, t.doing(), t.Executor, t.Branch, t.Cause != "", t.CleaningUp}
			i, known := index[like]
			if !known {
				i, index[like], alike = len(alike), len(alike), append(alike, nil)
			}
			alike[i] = append(alike[i], t)
		}
	}
	return alike
}

// fill gives g a child for each of the rows.
func (f *folder) fill(g *group, rows [][]*Task, level int) {
	room := min(f.room, mostSiblings)
	if level == mostLevels {
		room = 0
	}
	if len(rows) > room {
		slices.SortStableFunc(rows, func(a, b []*Task) int { return len(b) - len(a) })
		for _, tasks := range rows[room:] {
			g.Omitted += len(tasks)
		}
		rows = rows[:room]
	}
	f.room -= len(rows)
	g.Children = make([]group, len(rows))
	paths := map[string]int{}
	for i, tasks := range rows {
		child := &g.Children[i]
		*child = group{Task: slices.MaxFunc(tasks, func(a, b *Task) int { return cmp.Compare(a.Age, b.Age) }), Count: len(tasks), now: g.now}
		identity := fmt.Appendln(nil, g.Path, child.Name, child.Defined, child.Branch)
		if g.Unfolded {
			identity = fmt.Appendln(identity, child.ID)
		}
		child.Path = strconv.FormatUint(uint64(crc32.ChecksumIEEE(identity)), 36)
		paths[child.Path]++
		child.Key = fmt.Sprint(child.Path, "-", paths[child.Path])
		child.Unfolded = len(tasks) > 1 && slices.Contains(f.unfolded, child.Key)
		if child.Unfolded {
			f.fill(child, slices.Collect(slices.Chunk(tasks, 1)), level+1)
		} else {
			f.fill(child, f.alike(tasks), level+1)
		}
	}
}

// Badges are those of the filter.
func (g group) Badges() []string { return g.badges() }

// Details returns the rest of what is known of the oldest task.
func (g group) Details() []string {
	details := []string{tag(g.ID), fmt.Sprintf("age %s: running %s, queued %s, parked %s", brief(g.Age), brief(g.TimeRunning), brief(g.TimeQueued), brief(g.TimeParked))}
	if g.Detail != "" {
		details = append(details, plain(g.Detail))
	}
	if g.Executor != "default" {
		details = append(details, "on "+quote(g.Executor))
	}
	if !g.Deadline.IsZero() && g.Deadline.After(g.now) {
		details = append(details, "deadline in "+brief(g.Deadline.Sub(g.now)))
	}
	if g.Cause != "" {
		details = append(details, fmt.Sprintf("cancelled %s ago: %s", brief(g.CancelledFor), plain(g.Cause)))
	}
	if g.TraceID != "" {
		details = append(details, "trace "+g.TraceID)
	}
	return append(details, g.Defined)
}
