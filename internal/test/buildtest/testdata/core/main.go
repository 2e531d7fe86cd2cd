// This program uses the hot paths from outside their packages, as a service does.
package main

import (
	"context"
	"fmt"
	goruntime "runtime"

	"github.com/fermata-go/fermata/events"
	"github.com/fermata-go/fermata/runtime"
	"github.com/fermata-go/fermata/safepoint"
)

type query struct {
	Table string
	Rows  int64
}

var queried = events.Define[query]("db.query")

func work(w *safepoint.Worker) error {
	w.Poll()
	w.Quiescent()
	span := queried.Begin()
	if queried.Enabled() {
		queried.Emit(context.Background(), query{"users", int64(w.State())})
	}
	span.End(context.Background(), query{"users", 1})
	return nil
}

func main() {
	fmt.Println("goroutines:", goruntime.NumGoroutine())
	fmt.Println("error:", runtime.New().Run(context.Background(), "work", work))
}
