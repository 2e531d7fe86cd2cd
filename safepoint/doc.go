// Package safepoint stops, visits or waits out a service's own goroutines, at points
// that they choose and within a deadline.
//
// # Workers
//
// A goroutine that touches guarded state does so as a [Worker]: inside
// [Synchronizer.Run], or between [Worker.Enter] and [Worker.Leave]. It takes no lock.
// Instead it reaches a safe point often, with the state consistent at each:
// [Worker.Poll] in loops, and [Worker.Blocking], [Worker.Sleep] or [Worker.Lock]
// wherever it waits. A worker is safe while it is outside, waits in one of those, or
// is held. Otherwise it is running, and operations wait for it.
//
// Workers do not exclude each other. Each owns its share of the state, or they share
// it under locks as usual; what they gain is a moment at which all of it stands still.
//
// # Operations
//
//   - [Synchronizer.StopTheWorld] calls a function while no worker runs.
//   - [Synchronizer.Handshake] and [Synchronizer.HandshakeAll] call one for each
//     worker while that worker alone is held.
//   - [Synchronizer.Quiesce] and [Synchronizer.AfterQuiesce] wait until those that
//     were inside have left, and hold nobody.
//
// Each gives up at its deadline with a [*StallError], which names the late workers and
// shows where they were while late. A stop does not freeze punctual workers while it
// waits for a slow one: it holds them for 2 ms, lets them go, and tries again when
// the slow one arrives.
//
// # Costs
//
// Poll is inlined, and costs a decrement and a load. Enter with its Leave, Run and
// Blocking each cost two compare-and-swaps on the worker's own cache line, and none
// of them allocates. A stop costs in proportion to the workers that have run since
// the last one.
//
// For an immutable value on the Go heap, [sync/atomic.Pointer] is enough: the garbage
// collector already waits for its last reader.
package safepoint
