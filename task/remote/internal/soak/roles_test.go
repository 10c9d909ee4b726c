//go:build unix

// Package soak_test runs calls on real processes and a three-node cluster, while those are killed and frozen.
package soak_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"go.uber.org/goleak"

	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/remote"
)

const lease = 6 * time.Second

// TestMain has the test binary play each of the other processes.
func TestMain(m *testing.M) {
	role := strings.Fields(os.Getenv("SOAK_ROLE"))
	if len(role) == 0 {
		goleak.VerifyTestMain(m)
		return
	}
	go func() { // so that none outlives the test
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(2)
	}()
	play := map[string]func(args []string) error{"server": beServer, "worker": beWorker, "caller": beCaller}[role[0]]
	if err := play(role[1:]); err != nil {
		log.Fatal(err)
	}
}

func beServer(args []string) error {
	port, _ := strconv.Atoi(args[1])
	routePort, _ := strconv.Atoi(args[2])
	s, err := server.NewServer(&server.Options{
		ServerName: args[0], Host: "127.0.0.1", Port: port, JetStream: true, StoreDir: args[0], Routes: server.RoutesFromStr(args[3]),
		Cluster: server.ClusterOpts{Name: "soak", Host: "127.0.0.1", Port: routePort},
	})
	if err == nil {
		s.Start()
		s.WaitForShutdown()
	}
	return err
}

func join(urls string) (*nats.Conn, *remote.Cluster, error) {
	conn, err := nats.Connect(urls, nats.RetryOnFailedConnect(true), nats.MaxReconnects(-1), nats.ReconnectWait(100*time.Millisecond),
		nats.IgnoreDiscoveredServers()) // which would lead around a slow link
	if err != nil {
		return nil, nil, err
	}
	c, err := remote.New(conn, remote.Lease(lease))
	return conn, c, err
}

type job struct {
	ID      int // negative for those of the caller that is killed
	Nap     time.Duration
	Ballast []byte // which comes back in the result
}

// journal is written with no buffer, so that it outlives SIGKILL.
var journal *os.File

func work(ctx context.Context, j job) (job, error) {
	fmt.Fprintln(journal, "began", j.ID, time.Now().UnixNano())
	defer func() { fmt.Fprintln(journal, "ended", j.ID, time.Now().UnixNano()) }()
	return job{ID: 2 * j.ID, Ballast: j.Ballast}, task.Sleep(ctx, j.Nap)
}

var (
	once  = remote.Define("once", work)
	again = remote.Define("again", work, remote.Idempotent())
)

func beWorker(args []string) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	before := goleak.IgnoreCurrent()
	if journal, err = os.OpenFile(fmt.Sprint(os.Getpid(), ".journal"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600); err != nil {
		return err
	}
	conn, c, err := join(args[0])
	if err != nil {
		return err
	}
	err = c.Serve(ctx, once, again)
	conn.Close()
	return errors.Join(err, goleak.Find(before))
}

// beCaller has more calls than the workers have room for, so that it dies with some running and some queued.
func beCaller(args []string) error {
	_, c, err := join(args[0])
	if err != nil {
		return err
	}
	calls := make([]*task.Task[job], 200)
	for i := range calls {
		calls[i] = once.Task(c, job{ID: -1 - i, Nap: time.Hour})
	}
	_, err = task.All(context.Background(), calls...)
	return err
}
