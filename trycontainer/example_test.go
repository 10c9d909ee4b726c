package trycontainer_test

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/cotask/cotask/trycontainer"
)

// Catch records how a call ended. ValueOr replaces an ordinary error with a fallback, and Err reports a
// panic as a *PanicError.
func Example() {
	parse := func(s string) trycontainer.Try[int] {
		return trycontainer.Catch(func() (int, error) { return strconv.Atoi(s[1:]) })
	}
	fmt.Println(parse("#42").ValueOr(-1))
	fmt.Println(parse("#x").ValueOr(-1))

	if p, ok := errors.AsType[*trycontainer.PanicError](parse("").Err()); ok {
		fmt.Println("panicked:", p.Value)
	}
	// Output:
	// 42
	// -1
	// panicked: runtime error: slice bounds out of range [1:0]
}

// Collect turns the outcomes of several calls into their values and one error.
func ExampleCollect() {
	fmt.Println(trycontainer.Collect([]trycontainer.Try[int]{
		trycontainer.Of(1, nil),
		trycontainer.Of(0, errors.New("no such user")),
		trycontainer.Of(3, nil),
	}))
	// Output: [1 0 3] no such user
}

// Catch keeps a bug in a plug-in from ending the program. Panicked tells the bug from an ordinary
// error.
func ExampleCatch() {
	plugin := func() (string, error) { panic("template is missing") }

	result := trycontainer.Catch(plugin)
	fmt.Println("panicked:", result.Panicked())
	if p, ok := errors.AsType[*trycontainer.PanicError](result.Err()); ok {
		fmt.Println("value:", p.Value) // p.Stack shows where the plug-in panicked
	}
	// Output:
	// panicked: true
	// value: template is missing
}

// Catch and Raise carry a panic from a worker goroutine, where nothing would recover it, to the
// goroutine that waits for the result.
func ExampleTry_Raise() {
	results := make(chan trycontainer.Try[int])
	go func() {
		results <- trycontainer.Catch(func() (int, error) { panic("index is corrupt") })
	}()

	defer func() {
		if p, ok := recover().(*trycontainer.PanicError); ok {
			fmt.Println("recovered in the caller:", p.Value)
		}
	}()
	fmt.Println((<-results).Raise()) // Raise panics, so this line prints nothing
	// Output: recovered in the caller: index is corrupt
}
