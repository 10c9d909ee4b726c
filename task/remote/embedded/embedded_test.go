package embedded_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/cotask/cotask/task/remote/embedded"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func sockets() (n int) {
	descriptors, _ := filepath.Glob("/proc/self/fd/*")
	for _, descriptor := range descriptors {
		if target, _ := os.Readlink(descriptor); strings.HasPrefix(target, "socket:") {
			n++
		}
	}
	return n
}

func TestByDefaultItOpensNoSocketAndLeavesNoFile(t *testing.T) {
	dir, before := t.TempDir(), sockets()
	t.Setenv("TMPDIR", dir)
	s, err := embedded.Start()
	require.NoError(t, err)
	conn, err := s.Connect()
	require.NoError(t, err)
	assert.NoError(t, conn.Flush())
	assert.Equal(t, before, sockets())
	assert.Empty(t, s.URL())

	conn.Close()
	require.NoError(t, s.Close())
	left, _ := os.ReadDir(dir)
	assert.Empty(t, left)
}

func TestItListensOnLoopbackAndChecksCredentials(t *testing.T) {
	s, err := embedded.Start(embedded.Listen(":0"), embedded.Credentials("worker", "secret"))
	require.NoError(t, err)
	defer s.Close()
	assert.Regexp(t, `^nats://127.0.0.1:\d+$`, s.URL())

	_, err = nats.Connect(s.URL())
	assert.ErrorIs(t, err, nats.ErrAuthorization)
	outside, err := nats.Connect(s.URL(), nats.UserInfo("worker", "secret"))
	require.NoError(t, err)
	outside.Close()
	inside, err := s.Connect()
	require.NoError(t, err)
	inside.Close()

	_, err = embedded.Start(embedded.Listen(strings.TrimPrefix(s.URL(), "nats://")))
	assert.ErrorContains(t, err, "address already in use")
}

func TestItRefusesABadOrUnsafeAddress(t *testing.T) {
	for address, want := range map[string]string{
		"0.0.0.0:0": "needs embedded.Credentials", "[::]:0": "needs embedded.Credentials", "nats.invalid:0": "needs embedded.Credentials",
		"": "missing port", ":70000": "up to 65535",
	} {
		_, err := embedded.Start(embedded.Listen(address))
		assert.ErrorContains(t, err, want)
	}
	assert.Panics(t, func() { embedded.Credentials("worker", "") })
}
