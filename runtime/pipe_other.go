//go:build !unix

package runtime

import "time"

// Elsewhere a pipe cannot be waited on in the poller, so a slice's end serves timers
// and goroutines, and sockets wait for Go's background check.
type pipe struct{}

func openPipe() *pipe                                         { return nil }
func (*pipe) roundTrip(time.Duration) (polled, reusable bool) { return false, false }
func (*pipe) close()                                          {}
