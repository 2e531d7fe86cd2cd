// Package e2e tests the built programs together with a real OpenTelemetry Collector, all
// on loopback. Go's test cache does not see the programs' sources, so turn it off:
//
//	go -C internal/test/e2e test -count=1 ./...
//
// The tests assert order and counts, never speed. Where an outcome takes luck, such as a
// request that meets a pause, they try again until it comes.
package e2e
