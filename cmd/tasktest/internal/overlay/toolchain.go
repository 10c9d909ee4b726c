package overlay

import (
	"encoding/json"
	"errors"
	"fmt"
	"go/version"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// supported are the releases of Go whose runtime the patches have been tested with.
var supported = []string{"go1.26", "go1.27"}

// A Toolchain is the installation of Go that builds the tests.
type Toolchain struct {
	Flags []string // of GOFLAGS

	root, version, modCache string
}

// FindToolchain returns the toolchain that the go command picks in the current directory.
func FindToolchain() (*Toolchain, error) {
	find := exec.Command("go", "env", "-json", "GOROOT", "GOVERSION", "GOMODCACHE", "GOFLAGS")
	find.Stderr = os.Stderr
	text, err := find.Output()
	var env map[string]string
	if err == nil {
		err = json.Unmarshal(text, &env)
	}
	if err != nil {
		return nil, fmt.Errorf("go env: %v", err) //nolint:errorlint // an ExitError would pass for that of the tests
	}
	t := &Toolchain{Flags: strings.Fields(env["GOFLAGS"]), root: env["GOROOT"], version: env["GOVERSION"], modCache: env["GOMODCACHE"]}
	if err := checkVersion(t.version); err != nil {
		return nil, err
	}
	if strings.HasPrefix(t.root, t.modCache+string(filepath.Separator)) {
		return t, t.link()
	}
	return t, nil
}

func checkVersion(goVersion string) error {
	release, _, _ := strings.Cut(goVersion, " ") // experiments may follow
	if !slices.Contains(supported, version.Lang(release)) {
		return fmt.Errorf("the go command here is %s, and tasktest supports only %s; GOTOOLCHAIN=%s.0 selects one of those",
			goVersion, strings.Join(supported, " and "), supported[len(supported)-1])
	}
	return nil
}

// link gives a second name to a toolchain that the go command has downloaded, since it refuses to overlay
// the module cache. The name stays the same from run to run, so that what is built with it is cached.
func (t *Toolchain) link() error {
	cache, err := os.UserCacheDir()
	if err != nil {
		return err
	}
	name := filepath.Join(cache, "cotask-tasktest", strings.TrimPrefix(t.root, filepath.VolumeName(t.root)))
	if err := os.MkdirAll(filepath.Dir(name), 0o750); err != nil {
		return err
	}
	if err := os.Symlink(t.root, name); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	t.root = name
	return nil
}

// Command returns a call of the toolchain's go command.
func (t *Toolchain) Command(args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(t.root, "bin", "go"), args...) //nolint:gosec // the user's own arguments
	cmd.Env = append(os.Environ(), "GOROOT="+t.root)
	return cmd
}
