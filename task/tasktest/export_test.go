package tasktest

import "time"

func SetPatience(d time.Duration) { patience = d }
