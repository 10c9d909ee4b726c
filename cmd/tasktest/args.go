package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A request is the command line.
type request struct {
	dir        string
	testArgs   []string // all that is for go test
	patterns   []string // the packages to test
	extra      []string // to instrument, beside the main module's
	buildFlags []string // those that decide which files are compiled
	modfile    string
}

var (
	// switches are the flags of go test that take no value.
	switches = strings.Fields("a n race msan asan v work x cover buildvcs modcacherw linkshared trimpath c json artifacts benchmem failfast fullpath short h help")

	// valued are those that do. Any other flag is the test binary's.
	valued = strings.Fields(`C p covermode coverpkg asmflags buildmode compiler gccgoflags gcflags installsuffix ldflags mod modfile overlay pgo pkgdir
		tags toolexec exec o vet bench benchtime count cpu fuzz fuzztime fuzzminimizetime list parallel run shuffle skip timeout blockprofile
		blockprofilerate coverprofile cpuprofile memprofile memprofilerate mutexprofile mutexprofilefraction outputdir trace instrument`)

	selecting = strings.Fields("race msan asan tags mod modfile trimpath")
)

// parseArgs finds the packages as go test does: they are one run of words, before any unknown flag.
func parseArgs(args []string) (request, error) {
	r, listEnded := request{dir: "."}, false
	for len(args) > 0 && args[0] != "--" && strings.TrimLeft(args[0], "-") != "args" {
		taken := args[:1]
		name, value, hasValue := strings.Cut(strings.TrimPrefix(strings.TrimLeft(args[0], "-"), "test."), "=")
		switch isFlag := strings.HasPrefix(args[0], "-"); {
		case !isFlag:
			name = ""
			if !listEnded {
				r.patterns = append(r.patterns, args[0])
			}
		case slices.Contains(valued, name) && !hasValue:
			if len(args) < 2 {
				return r, fmt.Errorf("%s needs a value", args[0])
			}
			taken, value = args[:2], args[1]
			fallthrough
		default:
			listEnded = listEnded || len(r.patterns) > 0 || !slices.Contains(valued, name) && !slices.Contains(switches, name)
		}
		if err := r.take(name, value, taken); err != nil {
			return r, err
		}
		args = args[len(taken):]
	}
	r.testArgs = append(r.testArgs, args...)
	if r.patterns == nil {
		r.patterns = []string{"."}
	}
	return r, nil
}

func (r *request) take(flag, value string, words []string) error {
	switch flag {
	case "h", "help":
		return errors.New("usage: tasktest [-instrument PACKAGES] [go test's flags and packages]")
	case "overlay":
		return errors.New("-overlay cannot be given, since tasktest makes one of its own")
	case "C":
		r.dir = value
		return nil
	case "instrument":
		r.extra = append(r.extra, strings.Split(value, ",")...)
		return nil
	case "modfile":
		r.modfile = value
	}
	r.testArgs = append(r.testArgs, words...)
	if slices.Contains(selecting, flag) {
		r.buildFlags = append(r.buildFlags, words...)
	}
	return nil
}
