package release_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// identity lets git commit on a machine where nobody has configured it.
var identity = []string{"GIT_AUTHOR_NAME=test", "GIT_AUTHOR_EMAIL=test@invalid", "GIT_COMMITTER_NAME=test", "GIT_COMMITTER_EMAIL=test@invalid"}

// publish makes a bare repository with the checkout's history, and one more commit that has whatever
// is uncommitted. It returns the repository's directory and that commit.
func publish(t *testing.T) (repository, commit string) {
	checkout, err := filepath.Abs(root)
	require.NoError(t, err)
	repository = t.TempDir()
	run(t, checkout, nil, "git", "clone", "--bare", ".", repository)
	env := append([]string{"GIT_DIR=" + repository, "GIT_WORK_TREE=" + checkout}, identity...)
	run(t, checkout, env, "git", "update-ref", "refs/heads/published", "HEAD") // the checkout may be on no branch
	run(t, checkout, env, "git", "symbolic-ref", "HEAD", "refs/heads/published")
	run(t, checkout, env, "git", "add", "--all")
	run(t, checkout, env, "git", "commit", "--allow-empty", "--message=test")
	return repository, run(t, repository, nil, "git", "rev-parse", "HEAD")
}

// A stranger is a user who has a module of their own, and gets cotask from a git URL.
type stranger struct {
	dir, bin string
	env      []string
}

// newStranger returns a stranger whose git fetches cotask from repository.
func newStranger(t *testing.T, repository string) *stranger {
	s := &stranger{dir: t.TempDir(), bin: t.TempDir()}
	// A module cache of its own keeps made-up versions out of the real one, which serves as a proxy.
	proxies := "file://" + run(t, ".", nil, "go", "env", "GOMODCACHE") + "/cache/download," + run(t, ".", nil, "go", "env", "GOPROXY")
	s.env = []string{
		"GOMODCACHE=" + t.TempDir(), "GOFLAGS=-modcacherw -trimpath", "GOSUMDB=off", "GOPROXY=" + proxies, "GOBIN=" + s.bin,
		"GOPRIVATE=" + module, "GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_COUNT=1",
		"GIT_CONFIG_KEY_0=url.file://" + repository + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + module,
	}
	s.run(t, "go", "mod", "init", "stranger")
	return s
}

func (s *stranger) run(t *testing.T, command ...string) string {
	t.Helper()
	return run(t, s.dir, s.env, command...)
}

// version returns the version of a module that the stranger's build uses.
func (s *stranger) version(t *testing.T, path string) string {
	t.Helper()
	return s.run(t, "go", "list", "-m", "-f", "{{.Version}}", path)
}
