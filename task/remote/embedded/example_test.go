package embedded_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/remote"
	"github.com/cotask/cotask/task/remote/embedded"
)

// A remote call goes through a real NATS server, which runs in this process and opens no socket.
func Example() {
	server, err := embedded.Start()
	if err != nil {
		log.Print(err)
		return
	}
	defer server.Close()

	conn, err := server.Connect()
	if err != nil {
		log.Print(err)
		return
	}
	defer conn.Close()

	cluster, err := remote.New(conn)
	if err != nil {
		log.Print(err)
		return
	}

	shout := remote.Define("shout", func(_ context.Context, text string) (string, error) {
		return strings.ToUpper(text), nil
	})
	err = task.Scoped(context.Background(), func(ctx context.Context, workers *task.Scope) error {
		serving, stopServing := context.WithCancel(ctx)
		defer stopServing()
		workers.Go("worker", func(context.Context) error { return cluster.Serve(serving, shout) })

		loud, err := shout.Task(cluster, "hello").Await(ctx)
		fmt.Println(loud)
		return err
	})
	if err != nil {
		log.Print(err)
	}
	// Output: HELLO
}

// Other processes on this machine connect to the server's URL, with the password.
func ExampleListen() {
	server, err := embedded.Start(
		embedded.Listen(":0"), // a free port on loopback
		embedded.Credentials("worker", "secret"),
	)
	if err != nil {
		log.Print(err)
		return
	}
	defer server.Close()

	// Another process would do this, and pass conn to remote.New.
	conn, err := nats.Connect(server.URL(), nats.UserInfo("worker", "secret"))
	if err != nil {
		log.Print(err)
		return
	}
	defer conn.Close()
	fmt.Println("connected:", conn.IsConnected())
	// Output: connected: true
}
