// Package recording is a flight recorder: it keeps the latest events in memory, so that
// the evidence exists when someone comes to look.
//
//	rec, err := recording.Start()
//	if err != nil {
//		return err
//	}
//	defer rec.Close(ctx)
//
// [Recorder.WriteTo] dumps what it holds, [WithTrigger] does so when something goes wrong,
// and [WithDir] streams everything to disk as well. The fermata command reads the files,
// without the program that wrote them, and so does [Read].
//
// # Costs
//
// Emitters write straight into the ring and reuse its oldest blocks themselves, so keeping
// events in memory costs nothing beyond emitting them, and the recorder cannot fall
// behind. A dump delays no emitter. Streaming encodes and compresses on a goroutine of
// its own, which drops and counts what it cannot keep up with.
package recording
