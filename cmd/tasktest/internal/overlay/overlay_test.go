package overlay

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAnotherReleaseOfGoIsRefused(t *testing.T) {
	for _, version := range []string{"go1.26.0", "go1.27rc1", "go1.27.3 X:jsonv2", "go1.26.1-X:nodwarf5"} {
		assert.NoError(t, checkVersion(version))
	}
	for _, version := range []string{"go1.25.4", "go1.28.0", "devel go1.28-abcdef"} {
		assert.ErrorContains(t, checkVersion(version), version+", and tasktest supports only go1.26 and go1.27")
	}
}

func TestThePatchesFitThisToolchain(t *testing.T) {
	toolchain, err := FindToolchain()
	require.NoError(t, err)
	_, err = Write(t.TempDir(), toolchain, nil)
	assert.NoError(t, err)
}

func TestAPatchThatDoesNotFitSaysWhatIsMissing(t *testing.T) {
	source := []byte("package p\n\nfunc f() {}\n")
	_, err := rewrite("p.go", source, first("g", "hook()"))
	assert.EqualError(t, err, "p.go: there is no function g")
	_, err = rewrite("p.go", source, replace("f", "old()", "new()"))
	assert.EqualError(t, err, `p.go: there is no "old()" in f`)
}

func TestOnlyTheFunctionsOfPackageAtomicAreRenamed(t *testing.T) {
	const source = `package p

import a "sync/atomic"

var n a.Int32

func f(p *int32) { a.AddInt32(p, 1); atomic.AddInt32(p, 1) }
func g(a counter) { a.AddInt32(nil, 1) }
`
	text, err := rewrite("p.go", []byte(source), callAtomicWrappers)
	require.NoError(t, err)
	assert.Equal(t, strings.Replace(source, "a.AddInt32", "a.TasktestAddInt32", 1), string(text))
}
