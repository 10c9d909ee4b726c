package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"

	"github.com/nats-io/nats.go"

	"github.com/cotask/cotask/task/remote/embedded"
	"github.com/cotask/cotask/task/service"
)

func main() {
	url := flag.String("url", "", "use the NATS server at `URL` instead of an embedded one")
	produce := flag.Bool("produce", true, "publish made-up payments")
	flag.Parse()
	if err := run(context.Background(), *url, *produce); err != nil {
		fmt.Fprintln(os.Stderr, "consumer:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, url string, produce bool) (err error) {
	var conn *nats.Conn
	if url != "" {
		conn, err = nats.Connect(url, nats.MaxReconnects(-1))
	} else {
		var server *embedded.Server
		server, err = embedded.Start()
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, server.Close()) }()
		conn, err = server.Connect()
	}
	if err != nil {
		return fmt.Errorf("connect: %w", err)
	}
	defer conn.Close()
	q, err := newQueue(ctx, conn)
	if err != nil {
		return err
	}

	book := newLedger(os.Stdout)
	p := pipeline{open: q.open, review: review, write: book.write}
	parts := []service.Part{flusher(conn), consumer(p)}
	if produce {
		parts = append(parts, producer(q))
	}
	parts = append(parts, announcer())
	err = service.RunUntilSignal(ctx, group(parts...))
	fmt.Println("in all:", book.total)
	return err
}
