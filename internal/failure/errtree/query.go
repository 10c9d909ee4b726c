package errtree

// A Query finds the highest score in the tree of an error. It is for questions that are asked at
// every level of a deep tree of tasks, as Retry's are. Each level adds a few errors to those from
// below, so a Query remembers its answers in the combined errors, and looks only at what is new.
type Query struct{ Score func(error) int64 }

// A Combined error answers a Query for all its parts, and remembers the answer.
type Combined interface{ Max(*Query) int64 }

// NewTest returns a Query for whether found is true of some error in a tree.
func NewTest(found func(error) bool) *Query {
	return &Query{func(err error) int64 {
		if found(err) {
			return 1
		}
		return 0
	}}
}

// Holds reports whether some error in the tree of err has a positive score.
func (q *Query) Holds(err error) bool { return q.Max(err) > 0 }

// Max returns the highest score in the tree of err, or zero if none is positive.
func (q *Query) Max(err error) (highest int64) {
	search(err, 0, func(err error) (stop, skip bool) {
		combined, isCombined := err.(Combined)
		if isCombined {
			highest = max(highest, combined.Max(q))
		} else {
			highest = max(highest, q.Score(err))
		}
		return false, isCombined
	})
	return highest
}
