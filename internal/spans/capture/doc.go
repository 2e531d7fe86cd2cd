// Package capture is a TracerProvider that records every span as an event, sampled or not, and exports
// the notable requests that the host's sampler dropped.
//
// A request is a span with no parent in this process, with all under it. A span that the sampler
// keeps is passed to the host's provider as it happens. One that it drops never reaches the SDK,
// whose record of a span costs several times as much: it keeps what it is told, and its request
// keeps it. When the request ends it is judged. An ordinary one lets go of its spans. A notable one
// is queued, and a goroutine then tells it all to the SDK, with the same ids and times.
//
// Asking the SDK to record every span, and choosing in a processor, would be simpler. It would make each
// dropped span as costly as a sampled one, and show the host's processors spans that they never saw before.
//
// Invariants, and what breaks without each:
//
//  1. A span's SpanContext is what the host's provider would have given it. Otherwise other services
//     would sample differently.
//  2. A span is queued by whoever sets its queued flag, under its lock, once it has ended. Its End
//     stores that it ended and then loads its request's state; the request's end stores the state and then
//     looks at its spans. So one of the two sees the other, and the span is exported once.
//  3. Nothing here points to a span, but its own request, its children and the queue. The table of open
//     spans holds copies. Otherwise spans that never end would be kept, with their contexts.
//  4. A request keeps more than freeSpans, and a span more than freeBytes, only with room from the
//     provider's allowance. That is given back when the request has been forgotten, exported or collected.
//     Otherwise long-lived requests, or a processor that hangs, could take any amount of memory.
//
// Locks are taken in this order: a request's, a span's, one of the table's, the judge's. No foreign code runs under any.
package capture
