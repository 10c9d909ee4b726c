package service_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/service"
	"github.com/cotask/cotask/task/stream"
)

// Parts start in order and stop in reverse, so the database is open for as long as the worker runs.
func ExampleRun() {
	ctx, shutDown := context.WithCancel(context.Background())
	defer shutDown()

	database := service.Part{
		Name: "database",
		Run: func(context.Context, func()) error {
			fmt.Println("database: connected")
			return nil // returning nil also makes the part ready
		},
		Stop: func(context.Context) error {
			fmt.Println("database: closed")
			return nil
		},
	}
	worker := service.Part{
		Name: "worker",
		Run: func(ctx context.Context, ready func()) error {
			fmt.Println("worker: started")
			ready()
			shutDown() // stands in for SIGTERM
			<-ctx.Done()
			fmt.Println("worker: stopped")
			return nil
		},
	}

	err := service.Run(ctx, database, worker)
	fmt.Println("error:", err)
	// Output:
	// database: connected
	// worker: started
	// worker: stopped
	// database: closed
	// error: <nil>
}

// A consumer finishes the messages that it has taken. Here the service begins to stop while the
// consumer is handling an order, and that order is still saved.
func ExampleConsumer() {
	ctx, shutDown := context.WithCancel(context.Background())
	defer shutDown()
	queue := make(chan string, 1)
	queue <- "order 1"

	save := func(ctx context.Context, order string) error {
		shutDown() // stands in for a SIGTERM that arrives at this moment
		<-service.Stopping(ctx).Done()
		fmt.Println("the service is stopping")

		if err := ctx.Err(); err != nil { // nil until the grace period has run out
			return err
		}
		fmt.Println("saved", order)
		return nil
	}

	orders := service.Consumer("orders", func(ctx context.Context, stop cancel.Token) error {
		for {
			select {
			case <-stop.Done(): // take no more messages
				return nil
			case order := <-queue:
				if err := save(ctx, order); err != nil {
					return err
				}
			}
		}
	})

	err := service.Run(ctx, orders)
	fmt.Println("error:", err)
	// Output:
	// the service is stopping
	// saved order 1
	// error: <nil>
}

// With a stream, pass the token to Until. At shutdown the stream stops reading the queue, and
// delivers what it has already read. Here that is a batch that is not yet full.
func ExampleConsumer_stream() {
	ctx, shutDown := context.WithCancel(context.Background())
	defer shutDown()
	queue := make(chan string)
	go func() {
		queue <- "ada"
		queue <- "grace"
		shutDown() // stands in for SIGTERM
	}()

	importer := service.Consumer("import", func(ctx context.Context, stop cancel.Token) error {
		batches := stream.Batch(100, time.Minute, stream.FromChan(queue).Until(stop))
		return stream.ForEach(ctx, batches, func(_ context.Context, users []string) error {
			fmt.Println("inserted", users)
			return nil
		})
	})

	err := service.Run(ctx, importer)
	fmt.Println("error:", err)
	// Output:
	// inserted [ada grace]
	// error: <nil>
}

// An HTTP part serves requests until the service stops, and lets the requests in progress finish.
func ExampleHTTP() {
	ctx, shutDown := context.WithCancel(context.Background())
	defer shutDown()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Print(err)
		return
	}

	mux := http.NewServeMux()
	mux.HandleFunc("GET /hello", func(w http.ResponseWriter, _ *http.Request) {
		shutDown() // stands in for a SIGTERM that arrives during the request
		fmt.Fprintln(w, "hello")
	})
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}

	done := make(chan error)
	go func() { done <- service.Run(ctx, service.HTTP("api", server, listener)) }()

	fmt.Print(responseText("http://" + listener.Addr().String() + "/hello"))
	fmt.Println("error:", <-done)
	// Output:
	// hello
	// error: <nil>
}

// A handler that streams events would never finish by itself. It watches the token from Stopping, so
// that it does not delay the shutdown.
func ExampleStopping() {
	ctx, shutDown := context.WithCancel(context.Background())
	defer shutDown()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Print(err)
		return
	}
	events := make(chan string)
	go func() {
		events <- "price changed"
		shutDown() // stands in for SIGTERM
	}()

	sendEvents := func(w http.ResponseWriter, r *http.Request) {
		stopping := service.Stopping(r.Context())
		for {
			select {
			case event := <-events:
				fmt.Fprintln(w, event)
				_ = http.NewResponseController(w).Flush()
			case <-stopping.Done():
				fmt.Fprintln(w, "please reconnect")
				return
			case <-r.Context().Done(): // the client has disconnected
				return
			}
		}
	}
	server := &http.Server{Handler: http.HandlerFunc(sendEvents), ReadHeaderTimeout: 10 * time.Second}

	done := make(chan error)
	go func() { done <- service.Run(ctx, service.HTTP("events", server, listener)) }()

	fmt.Print(responseText("http://" + listener.Addr().String()))
	fmt.Println("error:", <-done)
	// Output:
	// price changed
	// please reconnect
	// error: <nil>
}

// responseText returns the body of the response to a GET request, or the text of the error.
func responseText(url string) string {
	req, err := http.NewRequestWithContext(context.Background(), http.MethodGet, url, nil)
	if err != nil {
		return err.Error()
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err.Error()
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return err.Error()
	}
	return string(body)
}

// With Restart, the service calls Run again after a failure. This part never recovers, so the
// service gives up at the third failure in a row.
func ExamplePart_restart() {
	watcher := service.Part{
		Name: "watcher",
		Run: func(context.Context, func()) error {
			return errors.New("connection refused")
		},
		Restart: task.RetryPolicy{
			MaxAttempts:  3,
			InitialDelay: time.Millisecond,
			OnRetry: func(_ context.Context, failures int, err error) error {
				fmt.Printf("restarting after failure %d: %v\n", failures, err)
				return nil
			},
		},
	}

	err := service.Run(context.Background(), watcher)
	fmt.Println("error:", err)
	// Output:
	// restarting after failure 1: connection refused
	// restarting after failure 2: connection refused
	// error: part "watcher": connection refused
}

// The readiness part is listed last. The probe therefore succeeds only after the other parts have
// started, and fails again before any of them stops.
func ExampleReadiness() {
	ctx, shutDown := context.WithCancel(context.Background())
	defer shutDown()

	// A real drain time is a few seconds, and a real program serves the probe on its mux.
	readiness, probe := service.Readiness(time.Millisecond)
	status := func() int {
		response := httptest.NewRecorder()
		probe.ServeHTTP(response, httptest.NewRequestWithContext(ctx, http.MethodGet, "/ready", nil))
		return response.Code
	}

	api := service.Part{
		Name: "api",
		Run: func(context.Context, func()) error {
			fmt.Println("while the api starts:", status())
			return nil
		},
		Stop: func(context.Context) error {
			fmt.Println("while the api stops:", status())
			return nil
		},
	}
	// This part only lets the example look at the probe once everything else has started.
	observer := service.Part{
		Name: "observer",
		Run: func(context.Context, func()) error {
			fmt.Println("while the service runs:", status())
			shutDown() // stands in for SIGTERM
			return nil
		},
	}

	err := service.Run(ctx, api, readiness, observer)
	fmt.Println("error:", err)
	// Output:
	// while the api starts: 503
	// while the service runs: 200
	// while the api stops: 503
	// error: <nil>
}

// Every calls its function immediately, and then once in each period.
func ExampleEvery() {
	ctx, shutDown := context.WithCancel(context.Background())
	defer shutDown()

	report := service.Every("report", time.Hour, func(context.Context) error {
		shutDown() // stands in for SIGTERM; a round in progress may still finish
		fmt.Println("sent the hourly report")
		return nil
	})

	err := service.Run(ctx, report)
	fmt.Println("error:", err)
	// Output:
	// sent the hourly report
	// error: <nil>
}
