//go:build unix

package integration_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A database is a PostgreSQL cluster of the test's own, on loopback.
type database struct {
	t              *testing.T
	bin, dir, port string
	owner          *syscall.Credential // nil unless the test is root, as which PostgreSQL will not run
}

func newDatabase(t *testing.T) *database {
	installed, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb") // Debian keeps it off the PATH
	initdb, err := exec.LookPath(append([]string{"initdb"}, installed...)[len(installed)])
	require.NoError(t, err, "this test needs PostgreSQL")
	db := &database{t: t, bin: filepath.Dir(initdb)}
	_, db.port, _ = net.SplitHostPort(freeAddress(t))
	db.dir, err = os.MkdirTemp("", "cotask-postgres") // the parent of t.TempDir is closed to another user
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(db.dir)) })
	if os.Geteuid() == 0 {
		account, err := user.Lookup("postgres")
		require.NoError(t, err)
		db.owner = new(syscall.Credential)
		_, err = fmt.Sscan(account.Uid+" "+account.Gid, &db.owner.Uid, &db.owner.Gid)
		require.NoError(t, err)
		require.NoError(t, os.Chown(db.dir, int(db.owner.Uid), int(db.owner.Gid)))
	}
	db.run("initdb", "--pgdata", db.dir, "--username", "gateway", "--auth", "trust", "--no-sync", "--no-locale")
	return db
}

func (db *database) command(program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(db.t.Context(), filepath.Join(db.bin, program), args...) //nolint:gosec // PostgreSQL's own
	cmd.Dir, cmd.SysProcAttr = db.dir, &syscall.SysProcAttr{Credential: db.owner}
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGQUIT) } // which takes the server's children along
	return cmd
}

func (db *database) run(program string, args ...string) string {
	out, err := db.command(program, args...).CombinedOutput()
	require.NoError(db.t, err, "%s", out)
	return strings.TrimSpace(string(out))
}

func (db *database) url() string { return "postgres://gateway@127.0.0.1:" + db.port + "/postgres" }

func (db *database) query(sql string) string { return db.run("psql", "-XAt", "-c", sql, db.url()) }

func (db *database) start() process {
	return startCommand(db.t, "ready to accept connections",
		db.command("postgres", "-D", db.dir, "-h", "127.0.0.1", "-p", db.port, "-k", "", "-F"))
}

// The drivers' tests are in another module, since Jaeger pins the versions of this one's dependencies.
func TestTheDriversCancellationsAreEchoes(t *testing.T) {
	db := newDatabase(t)
	db.start()
	t.Setenv("COTASK_TEST_POSTGRES", db.url())
	out := runGo(t, "-C", "../clients", "test", "-count", "1", "-v", "-run", "Postgres", ".")
	assert.Contains(t, out, "--- PASS")
	assert.NotContains(t, out, "--- SKIP")
}

// A load asks for the pages of ever new users, and records those that were served.
type load struct {
	stop    atomic.Bool
	clients sync.WaitGroup
	asked   atomic.Int64
	served  sync.Map
}

func startLoad(t *testing.T, addr string) *load {
	l := new(load)
	for range 4 {
		l.clients.Go(func() {
			for !l.stop.Load() {
				name := strconv.FormatInt(l.asked.Add(1), 10)
				resp, err := http.Get("http://" + addr + "/page/" + name)
				if !assert.NoError(t, err) {
					return
				}
				_, _ = io.Copy(io.Discard, resp.Body)
				_ = resp.Body.Close()
				if resp.StatusCode == http.StatusOK {
					l.served.Store("page "+name, nil)
				}
			}
		})
	}
	t.Cleanup(l.end)
	return l
}

func (l *load) end() { l.stop.Store(true); l.clients.Wait() }

func (l *load) awaitMore(t *testing.T, requests int64) {
	goal := l.asked.Load() + requests
	require.Eventually(t, func() bool { return l.asked.Load() >= goal }, time.Minute, time.Millisecond)
}

func TestEveryAuditRecordIsWrittenOnceOrReportedAcrossOutages(t *testing.T) {
	db, addr := newDatabase(t), freeAddress(t)
	server := db.start()
	gateway := start(t, "listening", []string{"DATABASE_URL=" + db.url()}, buildGateway(t), "-addr", addr, "-debug", "127.0.0.1:0", "-grace", "1m")

	requests := startLoad(t, addr)
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGQUIT} { // a fast shutdown, and one like a crash
		requests.awaitMore(t, 500)
		server.stop(t, signal)
		requests.awaitMore(t, 2500)
		server = db.start()
	}
	requests.awaitMore(t, 500)
	requests.end()
	log := strings.Join(gateway.stop(t, syscall.SIGTERM), "\n")

	written, reported := map[string]int{}, map[string]bool{}
	for event := range strings.Lines(db.query("SELECT event FROM audit")) {
		written[strings.TrimSpace(event)]++
	}
	for _, match := range regexp.MustCompile(`not written event="(page \d+)"`).FindAllStringSubmatch(log, -1) {
		reported[match[1]] = true
	}
	accepted := 0
	for event := range requests.served.Range {
		times := written[event.(string)]
		require.True(t, times == 1 || times == 0 && reported[event.(string)], "%s was written %d times", event, times)
		accepted++
	}
	t.Logf("%d accepted, %d written, %d reported", accepted, len(written), len(reported))
	assert.NotEmpty(t, reported, "the outages were too short to lose a record")
	assert.Greater(t, len(written), accepted/2)
	assert.Contains(t, log, fmt.Sprintf("audit closed accepted=%d ", accepted))
	assert.Equal(t, "0", db.query("SELECT count(*) FROM audit FULL JOIN audit_totals USING (event) WHERE id IS NULL OR total IS DISTINCT FROM 1"),
		"transactions that were half done, or done twice")
	assert.Contains(t, log, "database closed connections=0")
}
