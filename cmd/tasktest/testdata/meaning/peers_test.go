package meaning

// These are in go.mod, so that their own tests can be run under the command.
import (
	_ "github.com/alitto/pond/v2"
	_ "github.com/sourcegraph/conc"
	_ "golang.org/x/sync/errgroup"
)
