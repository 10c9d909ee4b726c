package explore

import "embed"

// Source is this package and package worker, for the tasktest command to compile into test binaries.
//
//go:embed *.go worker/*.go
var Source embed.FS
