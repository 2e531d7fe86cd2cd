// Package runtime runs CPU-heavy tasks beside a service's request handlers, without
// making those wait.
//
// Go lets a busy goroutine keep its processor for 10 to 20 ms, and looks at sockets
// only every 10 ms while all are busy. A task here runs only while it has one of a
// few run slots, for a slice of 500 µs that ends at one of its polls. Between slices
// the host's timers, sockets and goroutines go first.
//
// # Tasks
//
// [Runtime.Go] queues a task, and [Runtime.Run] runs one on the caller's goroutine. A
// task is a [safepoint.Worker], and keeps the same rules: poll in loops, and wait in
// Blocking, Sleep or Lock, which give the slot to another. A task without a slot is
// safe, so a stop waits for only as many as there are slots. The exception is a Run made
// with a running task's Context: that child takes no slot, and a stop waits for it too.
//
// A task that waits without saying so, or never polls, keeps its slot. The runtime
// then lends another in its place, up to a limit; see [WithLoans].
//
// # Groups
//
// Slot time is shared among groups by weight, however many tasks each has. Within a
// [Group], tasks that are new or have just waited go ahead of those that used up a
// slice. A group or a [Task] can be suspended, resumed and cancelled.
//
// # Costs
//
// A queued task is about 200 bytes and has no goroutine. The end of a slice costs a few
// microseconds. Slots change hands under one lock, so work that lasts only microseconds
// is better run by [safepoint.Synchronizer.Run], which needs no slot.
package runtime
