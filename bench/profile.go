package main

import (
	"context"
	"flag"
	"os"
	"regexp"
	"runtime"
	"runtime/pprof"
)

var (
	profileKind = flag.String("profile", "", "write a cpu, allocs, mutex or block profile of cotask's side, instead of measuring")
	profilePeer = flag.Bool("peer", false, "profile the first peer's side instead")
	profilePath = flag.String("o", "bench.pprof", "where to write the profile")
)

func profile(ctx context.Context, chosen *regexp.Regexp) {
	file, err := os.Create(*profilePath)
	must(err)
	switch *profileKind {
	case "cpu":
		must(pprof.StartCPUProfile(file))
	case "mutex":
		runtime.SetMutexProfileFraction(1)
	case "block":
		runtime.SetBlockProfileRate(1)
	}
	for _, t := range tables() {
		for _, r := range t.rows {
			run := r.ours
			if chosen.MatchString(t.title + "/" + r.name) {
				if *profilePeer {
					run = r.peers[0].run
				}
				run(ctx, 100*calibrate(ctx, run))
				releaseFixtures()
			}
		}
	}
	pprof.StopCPUProfile()
	if *profileKind != "cpu" {
		must(pprof.Lookup(*profileKind).WriteTo(file, 0))
	}
	must(file.Close())
}
