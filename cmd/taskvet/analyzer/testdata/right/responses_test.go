package right

import (
	"testing"

	"cases/client"
)

func TestFails(t *testing.T) { // want TestFails:"may keep"
	if _, err := client.Get(nil).Await(t.Context()); err == nil {
		t.Fatal("the request succeeded")
	}
}
