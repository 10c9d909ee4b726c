package service_test

import (
	"context"
	"fmt"
	"time"

	"github.com/cotask/cotask/task/service"
)

func ExampleRun() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	database := service.Part{
		Name: "database",
		Run:  func(context.Context, func()) error { fmt.Println("connect"); return nil },
		Stop: func(context.Context) error { fmt.Println("disconnect"); return nil },
	}
	report := service.Every("report", time.Hour, func(context.Context) error {
		stop() // as a signal would
		fmt.Println("report")
		return nil
	})
	fmt.Println(service.Run(ctx, database, report))
	// Output:
	// connect
	// report
	// disconnect
	// <nil>
}
