package unwind

// AlwaysWhile calls step until it returns false, even if a call does not return.
// So that the loop ends, step must advance before it runs a user's code.
//
// A panic in a user's callback can be caught, and the loop can then go on. runtime.Goexit cannot
// be caught, so the rest of the loop has to run from a deferred call.
func AlwaysWhile(step func() bool) {
	more := true
	defer func() {
		if more {
			AlwaysWhile(step)
		}
	}()
	for more {
		more = step()
	}
}

// AlwaysEach calls step with 0 to n-1, even if a call does not return.
func AlwaysEach(n int, step func(i int)) {
	next := 0
	AlwaysWhile(func() bool {
		if next == n {
			return false
		}
		next++
		step(next - 1)
		return true
	})
}
