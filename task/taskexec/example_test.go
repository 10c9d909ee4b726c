//go:build unix

package taskexec_test

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"github.com/cotask/cotask/task/taskexec"
)

// The error of a failed command includes the end of its standard error, and wraps an exec.ExitError.
func ExampleRun() {
	cmd := exec.Command("sh", "-c", "echo no space left >&2; exit 3")
	err := taskexec.Run(context.Background(), cmd)
	fmt.Println(err)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		fmt.Println("exit code:", exit.ExitCode())
	}
	// Output:
	// sh: exit status 3: no space left
	// exit code: 3
}

// When the deadline passes, Run stops the shell and both of its children before it returns.
func ExampleRun_timeout() {
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Millisecond)
	defer cancel()

	cmd := exec.Command("sh", "-c", "sleep 60 & sleep 60")
	cmd.WaitDelay = time.Second // the grace period between SIGTERM and SIGKILL
	err := taskexec.Run(ctx, cmd)
	fmt.Println("timed out:", errors.Is(err, context.DeadlineExceeded))
	// Output: timed out: true
}

// Output returns what the command writes to its standard output.
func ExampleOutput() {
	cmd := exec.Command("sort")
	cmd.Stdin = strings.NewReader("pear\napple\n")
	sorted, err := taskexec.Output(context.Background(), cmd)
	fmt.Printf("%q %v\n", sorted, err)
	// Output: "apple\npear\n" <nil>
}
