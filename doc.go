// Package fermata sets Fermata up in one call.
//
//	f, err := fermata.Start(ctx, fermata.WithSDK(sdktrace.WithBatcher(exporter), sdktrace.WithSampler(sampler)))
//	if err != nil {
//		return err
//	}
//	defer f.Shutdown(ctx)
//	mux.Handle("/debug/fermata/", f.Handler())
//
// From then on every OpenTelemetry span in the process is in a flight recording, sampled or not. A
// request, which is a span with no parent in this process and all under it, is notable if it is slow,
// fails or is paused. The recorder keeps notable requests far longer than others, and with [WithSDK]
// those that the sampler dropped are exported after all.
//
// These variables override the options, so that whoever runs a service needs no new build:
//
//	FERMATA_DISABLED          true leaves only the host's own provider
//	FERMATA_DIR               a directory to stream the recording to
//	FERMATA_SETTINGS          which events are recorded, such as "default, span:threshold=1ms"
//	FERMATA_TRACING_SETTINGS  which events become spans
//	FERMATA_GO_TRACE          false leaves Go's execution tracer off
//	FERMATA_SLOW              as WithSlow, such as 300ms
//	FERMATA_ATTRIBUTES        more keys for WithAttributes, with commas between
//	FERMATA_TOKEN             the live page's token
package fermata
