package events_test

import (
	"context"
	"fmt"
	"log"

	"github.com/fermata-go/fermata/events"
)

type Query struct {
	Table string
	Rows  int64
}

var query = events.Define[Query]("db.query")

func Example() {
	ctx := context.Background()
	settings, err := events.ParseSettings("db.*")
	if err != nil {
		log.Fatal(err)
	}
	sub := events.Subscribe(settings, func(e events.Event) {
		rows, _ := e.Field("rows")
		fmt.Println(e.Name(), rows)
	})

	span := query.Begin()
	span.End(ctx, Query{Table: "users", Rows: 42})

	if err := sub.Close(ctx); err != nil {
		log.Fatal(err)
	}
	// Output: db.query 42
}
