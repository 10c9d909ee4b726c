package taskdebug

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/cotask/cotask/promise"
)

// A group is siblings that are alike, with the children of them all. Folding is what
// keeps 100,000 tasks to a screenful.
type group struct {
	*Task    // the oldest
	Count    int
	Unfolded bool // its children are its members
	Children []group
	Omitted  int // children that there was no room for

	// Stacks are those of its tasks, with that of the oldest first. There are none unless they were asked for.
	Stacks        []sharedStack
	OmittedStacks int // tasks whose stacks there was no room for

	// The page knows a row again by these. The first stays the same when the tasks' state changes,
	// and the second is unique among siblings.
	Path, Key string

	now time.Time
}

const (
	mostGroups   = 2000
	mostSiblings = 100
	mostLevels   = 60
	mostStacks   = 20 // of a group
)

// A tree indexes tasks. Those whose parent is not live are the children of ID 0.
type tree struct {
	tasks    []Task
	byID     map[uint64]*Task
	children map[uint64][]*Task
}

func newTree(tasks []Task) *tree {
	t := &tree{tasks: tasks, byID: make(map[uint64]*Task, len(tasks)), children: map[uint64][]*Task{}}
	for i := range tasks {
		t.byID[tasks[i].ID] = &tasks[i]
	}
	for i := range tasks {
		parent := tasks[i].ParentID
		if t.byID[parent] == nil {
			parent = 0
		}
		t.children[parent] = append(t.children[parent], &tasks[i])
	}
	return t
}

// A folder folds the tasks that match a filter, with their ancestors and descendants.
type folder struct {
	*tree
	query
	stacks []Stack
	shown  map[*Task]bool // nil for all
	room   int
}

// fold also returns how many tasks match the filter, and those tasks with their descendants.
func (s *Snapshot) fold(q query) (root group, matches int, chosen []*Task) {
	f := &folder{tree: newTree(s.Tasks), query: q, stacks: s.Stacks, room: mostGroups}
	if q.filter != "" {
		matches, chosen = f.choose()
	}
	root.now = s.Time
	f.fill(&root, f.alike([]*Task{{}}), 0)
	return root, matches, chosen
}

func (f *folder) choose() (matches int, chosen []*Task) {
	var found []*Task
	for i := range f.tasks {
		if f.filter.matchesTask(&f.tasks[i]) {
			found = append(found, &f.tasks[i])
		}
	}
	f.shown = map[*Task]bool{}
	for pending := slices.Clone(found); len(pending) > 0; {
		t := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		if !f.shown[t] {
			f.shown[t], chosen, pending = true, append(chosen, t), append(pending, f.children[t.ID]...)
		}
	}
	for _, t := range found {
		for t = f.byID[t.ParentID]; t != nil && !f.shown[t]; t = f.byID[t.ParentID] {
			f.shown[t] = true
		}
	}
	return len(found), chosen
}

// alike sorts the children of the parents into those that can share a row.
func (f *folder) alike(parents []*Task) (alike [][]*Task) {
	type likeness struct {
		name, defined, executor       string
		state                         State
		op                            promise.Op
		branch, cancelled, cleaningUp bool
	}
	index := map[likeness]int{}
	for _, parent := range parents {
		for _, t := range f.children[parent.ID] {
			if f.shown != nil && !f.shown[t] {
				continue
			}
			like := likeness{t.Name, t.Defined, t.Executor, t.State, t.Op, t.Branch, t.Cause != "", t.CleaningUp}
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
		child.Path = digest(g.Path, child.Name, child.Defined, strconv.FormatBool(child.Branch))
		if g.Unfolded {
			child.Path = digest(child.Path, tag(child.ID))
		}
		paths[child.Path]++
		child.Key = fmt.Sprint(child.Path, "-", paths[child.Path])
		child.Unfolded = len(tasks) > 1 && f.unfold.has(child.Key)
		if f.query.stacks.has(child.Path) {
			child.Stacks, child.OmittedStacks = f.stacksOf(tasks)
		}
		if child.Unfolded {
			f.fill(child, slices.Collect(slices.Chunk(tasks, 1)), level+1)
		} else {
			f.fill(child, f.alike(tasks), level+1)
		}
	}
}

// A sharedStack is the stack of some of a group's tasks.
type sharedStack struct {
	Stack  // zero if it is not known; Count is of the group's tasks alone
	oldest *Task
}

// stacksOf puts the stack of the oldest task first, since that is the likeliest to be stuck.
func (f *folder) stacksOf(tasks []*Task) (stacks []sharedStack, omitted int) {
	tasks = slices.Clone(tasks)
	slices.SortStableFunc(tasks, func(a, b *Task) int { return cmp.Compare(b.Age, a.Age) })
	for _, t := range tasks {
		i := slices.IndexFunc(stacks, func(s sharedStack) bool { return s.ID == t.StackID })
		switch {
		case i >= 0:
			stacks[i].Count++
		case len(stacks) == mostStacks:
			omitted++
		default:
			s := sharedStack{oldest: t}
			if t.StackID > 0 {
				s.Stack = f.stacks[t.StackID-1]
			}
			s.Count = 1
			stacks = append(stacks, s)
		}
	}
	return stacks, omitted
}

// Heading says where the tasks are, or why that is not known.
func (s sharedStack) Heading() string {
	switch {
	case s.ID == 0 && s.oldest.State == Queued && s.oldest.TimeRunning+s.oldest.TimeParked == 0:
		return "no stack, because it has not begun"
	case s.ID == 0:
		return "no stack, because it has just moved on, or its goroutine cannot be told from another"
	case s.At == "":
		return "not in your code"
	case s.In == "":
		return "at " + s.At
	}
	return "at " + s.At + ", in " + s.In
}

// Oldest names the oldest of the tasks.
func (s sharedStack) Oldest() string { return tag(s.oldest.ID) + ", age " + brief(s.oldest.Age) }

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
