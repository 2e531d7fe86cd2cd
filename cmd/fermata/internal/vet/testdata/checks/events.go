package checks

import (
	"time"

	"github.com/fermata-go/fermata/events"
)

type query struct {
	Table string
	Rows  int
	At    time.Time
	Wait  time.Duration
}

var (
	queried = events.Define[query]("db.query")
	_       = events.Define[struct{ Tags []string }]("tags")    // want `Define will panic: field Tags has type \[\]string`
	_       = events.Define[struct{ At *time.Time }]("pointer") // want `field At has type \*time.Time`
	_       = events.Define[string]("text")                     // want `string is not a struct`
)

func deferred(table string) (rows int) {
	var fields query
	defer queried.Begin().End(ctx, query{Table: table, Rows: rows}) // want `rows is read at this defer, and its change at line \d+`
	defer queried.Begin().End(ctx, fields)                          // want `fields is read at this defer`
	defer queried.Begin().End(ctx, query{Table: table})
	defer queried.Begin().End(ctx, query{Table: fields.Table})
	span := queried.Begin()
	defer func() { span.End(ctx, query{Rows: rows}) }()
	fields.Rows++
	return 42
}
