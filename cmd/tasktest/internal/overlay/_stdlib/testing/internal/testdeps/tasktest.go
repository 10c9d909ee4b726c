// This file is added by the tasktest command. Every test binary imports this package.

package testdeps

import (
	"testing"
	"testing/internal/explore/worker"
)

func init() { testing.TasktestIntercept, testing.TasktestAnnounce = worker.Intercept, worker.Announce }
