//go:build unix

package main

import (
	"cmp"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	sumOfNothing = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
	sumOfABC     = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
)

func writeTree(t *testing.T, files map[string]string) {
	t.Chdir(t.TempDir())
	for name, content := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(name), 0o750))
		require.NoError(t, os.WriteFile(name, []byte(content), 0o600))
	}
}

func treehash(opts options) (stdout, stderr string, ok bool) {
	var out, errs strings.Builder
	opts.dir, opts.jobs = cmp.Or(opts.dir, "."), 2
	ok = run(opts, &out, &errs)
	return out.String(), errs.String(), ok
}

func TestItPrintsWhatSha256sumDoesSortedByPath(t *testing.T) {
	writeTree(t, map[string]string{"d/a/x": "abc", "d/a.txt": "", "d/new\nline\\": "abc"})
	require.NoError(t, errors.Join(os.Symlink("a.txt", "d/link"), syscall.Mkfifo("d/pipe", 0o600), os.Symlink("d", "alias")))

	for _, dir := range []string{"d", "d/", "alias"} {
		stdout, stderr, ok := treehash(options{dir: dir})
		assert.True(t, ok, stderr)
		d := filepath.Clean(dir)
		assert.Equal(t, sumOfNothing+"  "+d+"/a.txt\n"+sumOfABC+"  "+d+"/a/x\n"+`\`+sumOfABC+"  "+d+`/new\nline\\`+"\n", stdout)
	}
}

func TestWhateverIsNamedIsHashedOrRefused(t *testing.T) {
	writeTree(t, map[string]string{"far/deep/x": "", "far/y": "abc"})
	require.NoError(t, errors.Join(os.Symlink("far/y", "file"), os.Symlink("far/deep", "dir"), os.Symlink("nowhere", "broken"), syscall.Mkfifo("pipe", 0o600)))
	for arg, want := range map[string]string{
		"file":   sumOfABC + "  file\n",
		"dir/..": sumOfNothing + "  dir/../deep/x\n" + sumOfABC + "  dir/../y\n",
		"broken": "treehash: stat broken: no such file or directory\n",
		"pipe":   "treehash: pipe: not a regular file or a directory\n",
	} {
		stdout, stderr, ok := treehash(options{dir: arg})
		assert.Equal(t, want, stdout+stderr)
		assert.Equal(t, stderr == "", ok)
	}
}

func TestAFileNamedDashIsNotTakenForStandardInput(t *testing.T) {
	writeTree(t, map[string]string{"-": "abc"})
	for _, arg := range []string{".", "./", "-"} {
		stdout, _, _ := treehash(options{dir: arg})
		assert.Equal(t, sumOfABC+"  ./-\n", stdout)
	}
}

func TestUnreadableFilesAreNamedAndTheRestHashed(t *testing.T) {
	// Permissions do not stop root, but nobody can open a path this long.
	writeTree(t, map[string]string{"fine": "abc"})
	root, err := os.OpenRoot(".")
	require.NoError(t, err)
	defer root.Close()
	deep := strings.Repeat(strings.Repeat("d", 200)+"/", 25)
	for _, top := range []string{"one/", "two/"} {
		require.NoError(t, root.MkdirAll(top+deep, 0o750))
	}

	stdout, stderr, ok := treehash(options{})
	assert.False(t, ok)
	assert.Equal(t, sumOfABC+"  fine\n", stdout)
	assert.Regexp(t, `^treehash: open one/.*too long\ntreehash: open two/.*too long\n$`, stderr)

	_, stderr, ok = treehash(options{dir: "missing"})
	assert.False(t, ok)
	assert.Contains(t, stderr, "missing: no such file")
}

// interrupter sends Ctrl-C when the progress line shows that hashing has begun.
type interrupter struct{ strings.Builder }

func (i *interrupter) Write(p []byte) (int, error) {
	if strings.Contains(string(p), "of 1 files") {
		_ = syscall.Kill(os.Getpid(), syscall.SIGINT)
	}
	return i.Builder.Write(p)
}

func TestItStopsInTheMiddleOfAHugeFile(t *testing.T) {
	writeTree(t, map[string]string{"huge": ""})
	require.NoError(t, os.Truncate("huge", 1<<40)) // sparse, and many minutes' work

	stdout, stderr, ok := treehash(options{timeout: 20 * time.Millisecond})
	assert.False(t, ok)
	assert.Empty(t, stdout)
	assert.Equal(t, "treehash: context deadline exceeded: task \"treehash\" timed out after 20ms\n", stderr)

	var terminal interrupter
	assert.False(t, run(options{dir: ".", jobs: 1, progress: true}, io.Discard, &terminal))
	assert.Contains(t, terminal.String(), "\x1b[Ktreehash: interrupt signal received\n")
}

func TestTracePrintsTheSpanTree(t *testing.T) {
	writeTree(t, map[string]string{"a": "", "b": "", "c": "", "d": "", "e": "", "f": "", "g": ""})
	_, stderr, ok := treehash(options{trace: true})
	assert.True(t, ok)
	assert.Regexp(t, `^treehash \S+s .*\n  hash tree .*\n    list files .*\n    hash files .*item_count="7".*\n(      hash file \S+s file.path=.*\n){5}      and 2 quicker\n$`, stderr)
}
