// Package always has loops that runtime.Goexit cannot cut short.
//
// A panic in a user's callback can be caught and the loop can go on, but
// Goexit cannot: the rest of the loop has to run from a deferred call.
package always

// While calls step until it returns false, even if a call does not return.
// So that the loop ends, step must advance before it runs a user's code.
func While(step func() bool) {
	more := true
	defer func() {
		if more {
			While(step)
		}
	}()
	for more {
		more = step()
	}
}

// Each calls step with 0 to n-1, even if a call does not return.
func Each(n int, step func(i int)) {
	next := 0
	While(func() bool {
		if next == n {
			return false
		}
		next++
		step(next - 1)
		return true
	})
}
