package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/cotask/cotask/cmd/tasktest/internal/supervisor"
	"github.com/cotask/cotask/internal/explore"
	"github.com/cotask/cotask/internal/explore/worker"
)

const usage = `usage: tasktest [-explore] [go test's flags and packages]

Without -explore it is go test, and lets package tasktest control goroutines, channels and locks.
With -explore, each test is first run under many schedules, and these flags are allowed:
  -tasktest.budget DURATION  how long each test is explored (default 750ms)
  -tasktest.seed N           explore other schedules (default 1)
  -tasktest.timers           let a timer or a sleep end although other goroutines could run
  -tasktest.leaks            fail a test that leaves a goroutine behind
  -tasktest.replay TOKEN     run only the schedule that a failure has printed`

// A request is the command line.
type request struct {
	dir      string
	testArgs []string // all that is for go test

	explores   bool
	orders     worker.Orders
	seed       uint64
	budget     time.Duration
	timeout    string
	patterns   []string // the packages to test
	run        string
	replayArgs []string // the flags that a replay needs too
}

// An argument is a flag with its value, or else one word.
type argument struct {
	flag, value string
	words       []string
}

var (
	// switches are the flags that take no value.
	switches = strings.Fields(`a n race msan asan v work x cover buildvcs modcacherw linkshared trimpath c json artifacts benchmem failfast fullpath
		short h help explore tasktest.timers tasktest.leaks`)

	// valued are those that do. Any other flag is the test binary's.
	valued = strings.Fields(`C p covermode coverpkg asmflags buildmode compiler gccgoflags gcflags installsuffix ldflags mod modfile overlay pgo pkgdir
		tags toolexec exec o vet bench benchtime count cpu fuzz fuzztime fuzzminimizetime list parallel run shuffle skip timeout blockprofile
		blockprofilerate coverprofile cpuprofile memprofile memprofilerate mutexprofile mutexprofilefraction outputdir trace
		tasktest.budget tasktest.seed tasktest.replay`)

	// notForReplay are the flags that a replay does without.
	notForReplay = strings.Fields(`explore run json count cpu shuffle bench cover covermode coverpkg coverprofile tasktest.budget tasktest.seed`)
)

// split finds the packages as go test does: they are one run of words, before any unknown flag. rest is
// what follows -args.
func split(words []string) (args []argument, packages, rest []string, err error) {
	listEnded := false
	for len(words) > 0 && words[0] != "--" && words[0] != "-args" && words[0] != "--args" {
		a := argument{words: words[:1]}
		isFlag, hasValue := strings.HasPrefix(words[0], "-"), false
		if isFlag {
			a.flag, a.value, hasValue = strings.Cut(strings.TrimPrefix(strings.TrimLeft(words[0], "-"), "test."), "=")
			listEnded = listEnded || len(packages) > 0 || !slices.Contains(valued, a.flag) && !slices.Contains(switches, a.flag)
		}
		if slices.Contains(valued, a.flag) && !hasValue {
			if len(words) < 2 {
				return nil, nil, nil, fmt.Errorf("%s needs a value", words[0])
			}
			a.words, a.value = words[:2], words[1]
		}
		if !isFlag && !listEnded {
			a.flag, packages = aPackage, append(packages, words[0])
		}
		args, words = append(args, a), words[len(a.words):]
	}
	return args, packages, words, nil
}

// aPackage stands in argument.flag for a word that names packages.
const aPackage = " package"

func parseArgs(words []string) (request, error) {
	args, patterns, rest, err := split(words)
	if err != nil {
		return request{}, err
	}
	r := request{dir: ".", patterns: patterns, timeout: "10m"}
	r.explores = slices.ContainsFunc(args, func(a argument) bool { return a.flag == "explore" && a.value != "false" })
	for _, a := range args {
		if err := r.take(a); err != nil {
			return r, err
		}
		if a.flag != aPackage && !slices.Contains(notForReplay, a.flag) {
			r.replayArgs = append(r.replayArgs, a.words...)
		}
	}
	r.testArgs, r.replayArgs = append(r.testArgs, rest...), append(r.replayArgs, rest...)
	return r, r.takeOwnFlags(args)
}

func (r *request) take(a argument) error {
	switch {
	case a.flag == "h" || a.flag == "help":
		return errors.New(usage)
	case a.flag == "overlay":
		return errors.New("-overlay cannot be given, since tasktest makes one of its own")
	case r.explores && (a.flag == "exec" || a.flag == "c" || a.flag == "fuzz"):
		return fmt.Errorf("-%s cannot be given with -explore", a.flag)
	case !r.explores && (a.flag == "tasktest.budget" || a.flag == "tasktest.timers" || a.flag == "tasktest.leaks"):
		return fmt.Errorf("-%s needs -explore", a.flag)
	case a.flag == "C":
		r.dir = a.value
		return nil
	case a.flag == "explore", r.explores && strings.HasPrefix(a.flag, "tasktest."):
		return nil
	case a.flag == "timeout" && r.explores:
		r.timeout = a.value
		_, err := time.ParseDuration(r.timeout)
		return err
	case a.flag == "run":
		r.run = a.value
	}
	r.testArgs = append(r.testArgs, a.words...)
	return nil
}

func (r *request) takeOwnFlags(args []argument) error {
	if !r.explores {
		return nil
	}
	own := flag.NewFlagSet("", flag.ContinueOnError)
	own.SetOutput(io.Discard)
	own.DurationVar(&r.budget, "tasktest.budget", 750*time.Millisecond, "")
	own.Uint64Var(&r.seed, "tasktest.seed", 1, "")
	own.BoolVar(&r.orders.Timers, "tasktest.timers", false, "")
	own.BoolVar(&r.orders.Leaks, "tasktest.leaks", false, "")
	own.Func("tasktest.replay", "", func(token string) error {
		r.orders.Replay = token
		_, err := explore.ParseToken(token)
		return err
	})
	for _, a := range args {
		if !strings.HasPrefix(a.flag, "tasktest.") {
			continue
		}
		if err := own.Parse(a.words); err != nil {
			return fmt.Errorf("%w\n%s", err, usage)
		}
	}
	if r.budget <= 0 {
		return errors.New("-tasktest.budget must be more than zero")
	}
	return nil
}

// covers reports whether go test is to measure coverage, given the flags in GOFLAGS.
func (r *request) covers(goFlags []string) (bool, error) {
	args, _, _, err := split(slices.Concat(goFlags, r.testArgs))
	covers := slices.ContainsFunc(args, func(a argument) bool { return strings.HasPrefix(a.flag, "cover") })
	if covers && slices.ContainsFunc(args, func(a argument) bool { return a.flag == "toolexec" }) {
		return false, errors.New("-toolexec cannot be given with coverage, since tasktest then has one of its own")
	}
	return covers, err
}

func (r *request) settings() supervisor.Settings {
	return supervisor.Settings{Orders: r.orders, Seed: r.seed, Budget: r.budget, Timeout: r.timeout, ReplayCommand: r.replayCommand}
}

func (r *request) replayCommand(importPath, test string, token explore.Token) string {
	packages, run := []string{importPath}, "^"+test+"$"
	if importPath == "command-line-arguments" {
		packages = r.patterns
	}
	if strings.Contains(r.run, "/") { // it leaves out subtests, and so must the replay
		run = r.run
	}
	words := slices.Concat([]string{"tasktest", "-explore"}, packages, []string{"-run", run, "-tasktest.replay=" + token.String()}, r.replayArgs)
	for i, word := range words {
		if !isPlainWord.MatchString(word) {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}

var isPlainWord = regexp.MustCompile(`^[\w./:,=@+-]+$`)
