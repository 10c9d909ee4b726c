package main

// fixtures has a function to release each fixture that is built.
var fixtures []func()

// fixture returns a function that gives a value which is too slow to build inside a sample. It is
// built on first use, and released after its row, so that other rows do not share a heap with it.
func fixture[T any](build func() (value T, release func())) func() T {
	var built *T
	return func() T {
		if built == nil {
			value, release := build()
			built, fixtures = &value, append(fixtures, func() { release(); built = nil })
		}
		return *built
	}
}

func releaseFixtures() {
	for _, release := range fixtures {
		release()
	}
	fixtures = nil
}
