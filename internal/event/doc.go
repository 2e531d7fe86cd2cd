// Package event is the machinery behind package events: kinds of event, their
// encoding, and the buffers that carry them from emitters to one reader.
//
// An emitter writes a record straight into each [Sink] that wants it. One shared
// buffer and a dispatcher would copy less with many subscribers, but the
// dispatcher would starve on busy processors, and its losses would be everyone's.
//
// Invariants:
//
//  1. A series has one writer at a time: the holder of its percpu index. Without
//     this, records would overlap.
//  2. A record is published by the store of its block's used count, and a block
//     is sealed by the store of next, after its last record. Without this order
//     the reader would see half a record, or recycle a block with unread ones.
//  3. Every record that a route wants adds one to its series' written count or to
//     a dropped count, so a sink's accounts are exact.
//  4. Each class of event draws on its own budget, so a flood of one class cannot
//     take the room of another.
package event
