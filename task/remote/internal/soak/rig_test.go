//go:build unix

package soak_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/task/remote/internal/testlink"
)

// A rig is the processes of one test, which share a directory.
type rig struct {
	t       *testing.T
	dir     string
	urls    string
	servers map[string]*exec.Cmd
	js      jetstream.JetStream
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, dir: t.TempDir(), servers: map[string]*exec.Cmd{}}
	var ports [6]int
	var listeners [len(ports)]net.Listener
	var addresses []string
	for i := range ports {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		listeners[i], ports[i], addresses = l, l.Addr().(*net.TCPAddr).Port, append(addresses, "nats://"+l.Addr().String())
	}
	for _, l := range listeners {
		require.NoError(t, l.Close())
	}
	r.urls = strings.Join(addresses[:3], ",")
	for i := range 3 {
		name := fmt.Sprint("node", i)
		r.servers[name] = r.start("server", name, ports[i], ports[3+i], strings.Join(addresses[3:], ","))
	}
	return r
}

// slowURLs returns URLs that lead to the servers through links of that many bytes a second.
func (r *rig) slowURLs(rate int64) string {
	var urls []string
	for url := range strings.SplitSeq(r.urls, ",") {
		link := testlink.To(r.t, strings.TrimPrefix(url, "nats://"))
		link.Rate.Store(rate)
		urls = append(urls, link.URL)
	}
	return strings.Join(urls, ",")
}

func (r *rig) start(role ...any) *exec.Cmd {
	self, err := os.Executable()
	require.NoError(r.t, err)
	cmd := exec.CommandContext(r.t.Context(), self) //nolint:gosec // this test
	cmd.Dir, cmd.Stderr, cmd.Env = r.dir, os.Stderr, append(os.Environ(), "SOAK_ROLE="+fmt.Sprintln(role...))
	lifeline, err := cmd.StdinPipe()
	require.NoError(r.t, err)
	require.NoError(r.t, cmd.Start())
	r.t.Cleanup(func() { _, _ = cmd.Wait(), lifeline.Close() })
	return cmd
}

func (r *rig) await(what string, done func() bool) {
	if !assert.Eventually(r.t, done, 2*time.Minute, 20*time.Millisecond, what) {
		r.t.Fatalf("the stream and its consumers:\n%s", r.describe())
	}
}

// stream returns nil if the cluster does not answer.
func (r *rig) stream() *jetstream.StreamInfo {
	ctx, stop := context.WithTimeout(r.t.Context(), time.Second)
	defer stop()
	if stream, err := r.js.Stream(ctx, "cotask"); err == nil && stream.CachedInfo().Cluster.Leader != "" {
		return stream.CachedInfo()
	}
	return nil
}

func (r *rig) describe() string {
	state := []any{r.stream()}
	for _, name := range []string{"once", "again"} {
		if consumer, err := r.js.Consumer(r.t.Context(), "cotask", name); err == nil {
			state = append(state, consumer.CachedInfo())
		}
	}
	text, _ := json.Marshal(state)
	return string(text)
}

// A body is one run of a job. It has not ended if its worker was killed.
type body struct {
	worker       int
	began, ended time.Time
}

func (r *rig) bodies() map[int][]body {
	all := map[int][]body{}
	journals, _ := filepath.Glob(r.dir + "/*.journal")
	for _, name := range journals {
		var worker int
		_, _ = fmt.Sscan(strings.TrimSuffix(filepath.Base(name), ".journal"), &worker)
		text, _ := os.ReadFile(name) //nolint:gosec // the test's own
		for line := range strings.Lines(string(text)) {
			var event string
			var id int
			var at int64
			if _, err := fmt.Sscan(line, &event, &id, &at); err != nil || !strings.HasSuffix(line, "\n") {
				continue // it is being written
			}
			if event == "began" {
				all[id] = append(all[id], body{worker: worker, began: time.Unix(0, at)})
			} else if i := slices.IndexFunc(all[id], func(b body) bool { return b.worker == worker && b.ended.IsZero() }); i >= 0 {
				all[id][i].ended = time.Unix(0, at)
			}
		}
	}
	return all
}
