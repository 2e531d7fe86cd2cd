// Package events records typed events cheaply enough to leave in a hot path for good.
//
// Define a type once, and time work with it:
//
//	var query = events.Define[Query]("db.query")
//
//	span := query.Begin()
//	rows := run(table)
//	span.End(ctx, Query{Table: table, Rows: rows})
//
// An event is off until a subscriber asks for it by its [Settings]: a function given to
// [Subscribe], the flight recorder in package recording, or the OpenTelemetry bridge in
// package tracing. Each gets only what it asked for, and has a buffer of its own, so a
// slow one loses only its own events and knows exactly how many.
//
// The arguments of a deferred call are evaluated at the defer statement. To end a span
// with fields that are set later, defer a function literal.
//
// # Costs
//
// While a type is off, Begin and End are inlined to one load and two branches. While it
// is on they read the clock twice, and copy the fields into a buffer of the current
// processor's for each subscriber. They never block, do I/O or take a lock that a
// subscriber could hold, and allocate only while a buffer is growing. So they are safe
// anywhere, even while the world is stopped.
package events
