package recording_test

import (
	"bytes"
	"context"
	"fmt"
	"log"

	"github.com/fermata-go/fermata/events"
	"github.com/fermata-go/fermata/events/recording"
)

type Query struct{ Table string }

var query = events.Define[Query]("db.query")

func Example() {
	ctx := context.Background()
	rec, err := recording.Start()
	if err != nil {
		log.Fatal(err)
	}
	defer rec.Close(ctx)

	query.Begin().End(ctx, Query{"users"})

	var file bytes.Buffer
	if _, err := rec.WriteTo(&file); err != nil {
		log.Fatal(err)
	}
	for e, err := range recording.Read(&file) {
		if table, ok := e.Field("table"); ok || err != nil {
			fmt.Println(e.Name(), table, err)
		}
	}
	// Output: db.query users <nil>
}
