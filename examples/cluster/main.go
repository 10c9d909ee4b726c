// Cluster shows how package remote runs tasks in other processes, and what happens when one of
// those processes dies. It counts prime numbers on two worker processes, and kills one worker about
// halfway through. The total is still correct, because the calls of the dead worker run again on
// the other worker.
//
// Usage, from the root of the repository:
//
//	make cluster [ARGS='-below N']
//
// The program counts the primes below N, which is 30 million by default. It needs no setup: it runs
// an embedded NATS server on the loopback interface, and starts two copies of itself as the
// workers.
//
// Start reading at primes.go, which defines the remote function and calls it.
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/remote"
	"github.com/cotask/cotask/task/remote/embedded"
	"github.com/cotask/cotask/task/taskexec"
)

// A worker finds the server in these.
const (
	urlVariable      = "CLUSTER_URL"
	passwordVariable = "CLUSTER_PASSWORD"
	user             = "cluster"
)

func main() {
	below := flag.Int("below", 30_000_000, "count the primes below `N`")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	if url := os.Getenv(urlVariable); url != "" {
		err = work(ctx, url)
	} else {
		err = lead(ctx, os.Stdout, *below)
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "cluster:", err)
		os.Exit(1)
	}
}

func work(ctx context.Context, url string) error {
	conn, err := nats.Connect(url, nats.UserInfo(user, os.Getenv(passwordVariable)))
	if err != nil {
		return err
	}
	defer conn.Close()
	cluster, err := remote.New(conn)
	if err != nil {
		return err
	}
	return cluster.Serve(ctx, countPrimes)
}

func lead(ctx context.Context, out io.Writer, below int) (err error) {
	if below < 1 {
		return errors.New("-below must be at least 1")
	}
	password := rand.Text()
	server, err := embedded.Start(embedded.Listen(":0"), embedded.Credentials(user, password))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Close()) }()
	conn, err := server.Connect()
	if err != nil {
		return err
	}
	defer conn.Close()
	cluster, err := remote.New(conn, remote.Lease(3*time.Second)) // short, so that there is less to wait for
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}

	return task.Scoped(ctx, func(ctx context.Context, workers *task.Scope) error {
		for range 2 {
			workers.Go("worker", func(ctx context.Context) error {
				cmd := exec.Command(self)
				cmd.Env, cmd.Stderr = append(os.Environ(), urlVariable+"="+server.URL(), passwordVariable+"="+password), os.Stderr
				if err := taskexec.Run(ctx, cmd); !cancel.Is(ctx, err) {
					fmt.Fprintf(out, "a worker has ended: %v\n", err) // which the rest outlive
				}
				return nil
			})
		}
		defer workers.Cancel(nil)
		return count(ctx, out, cluster, below)
	})
}
