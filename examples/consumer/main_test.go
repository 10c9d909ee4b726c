package main

import (
	"os"
	"testing"

	"go.uber.org/goleak"
)

// childVariable makes the test binary run as the program.
const childVariable = "CONSUMER_TEST_CHILD"

func TestMain(m *testing.M) {
	if os.Getenv(childVariable) != "" {
		main()
		return
	}
	goleak.VerifyTestMain(m)
}
