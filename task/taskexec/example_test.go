//go:build unix

package taskexec_test

import (
	"context"
	"fmt"
	"os/exec"

	"github.com/cotask/cotask/task/taskexec"
)

func ExampleRun() {
	fmt.Println(taskexec.Run(context.Background(), exec.Command("sh", "-c", "echo no space left >&2; exit 1")))
	// Output: sh: exit status 1: no space left
}
