// Build is a small version of make. It runs the command of each target once, after the commands of
// the targets that it depends on, and runs several commands at a time.
//
// Usage, from the root of the repository:
//
//	go run ./examples/build [-j N] [-f FILE] [target]
//
// The flag -j limits how many commands run at once, and -f names the file of rules. Without -f, the
// program builds a demonstration. Each line of the file is the rule for one target:
//
//	target: dependencies; shell command
//
// If you name no target, the program builds the first target in the file. When a command fails or
// you press Ctrl-C, the program stops the running commands and every process that they have
// started.
//
// Start reading at build.go. A tasksync.Memo builds each target once, however many other targets
// need it. A bulkhead from package policy limits the number of commands, and package taskexec runs
// them.
package main

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"syscall"
)

//go:embed demo.txt
var demo []byte

func main() {
	jobs := flag.Int("j", runtime.GOMAXPROCS(0), "run `N` commands at once")
	file := flag.String("f", "", "read the rules from `FILE`")
	flag.Parse()
	if err := run(*jobs, *file, flag.Arg(0)); err != nil {
		fmt.Fprintln(os.Stderr, "build:", err)
		os.Exit(1)
	}
}

func run(jobs int, file, goal string) (err error) {
	if jobs < 1 {
		return errors.New("-j must be at least 1")
	}
	text := demo
	if file != "" {
		if text, err = os.ReadFile(file); err != nil { //nolint:gosec // the user's own
			return err
		}
	}
	rules, first, err := parse(string(text))
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	_, err = newBuilder(rules, jobs, os.Stdout).build(ctx, cmp.Or(goal, first))
	return err
}

func parse(text string) (rules map[string]rule, first string, err error) {
	rules = map[string]rule{}
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		head, command, _ := strings.Cut(line, ";")
		target, needs, ok := strings.Cut(head, ":")
		target = strings.TrimSpace(target)
		if _, repeated := rules[target]; !ok || repeated {
			return nil, "", fmt.Errorf("%q is not the one rule for a target", line)
		}
		rules[target], first = rule{strings.Fields(needs), command}, cmp.Or(first, target)
	}
	return rules, first, nil
}
