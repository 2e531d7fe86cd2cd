// Package wake has the common uses of a channel that carries no value.
package wake

import "context"

// Signal wakes the one goroutine that waits on c, which has room for one token.
func Signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Closed reports whether c has been closed. Nothing may be sent on it.
func Closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// Await waits for c to be closed. It returns ctx's error only if that has not happened.
func Await(ctx context.Context, c <-chan struct{}) error {
	select {
	case <-c:
	case <-ctx.Done():
	}
	if Closed(c) {
		return nil
	}
	return ctx.Err()
}
