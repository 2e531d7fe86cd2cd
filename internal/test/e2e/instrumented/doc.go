// Package instrumented tests fermata.Start under the instrumentation that services really use:
// otelhttp, otelgrpc and otelsql. All runs in the test's process, on loopback.
package instrumented
