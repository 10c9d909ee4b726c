package trycontainer_test

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/cotask/cotask/trycontainer"
)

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

func ExampleCollect() {
	fmt.Println(trycontainer.Collect([]trycontainer.Try[int]{
		trycontainer.Of(1, nil),
		trycontainer.Of(0, errors.New("no such user")),
		trycontainer.Of(3, nil),
	}))
	// Output: [1 0 3] no such user
}
