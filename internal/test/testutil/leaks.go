package testutil

import (
	"fmt"
	"os"
	"testing"
	"time"

	"go.uber.org/goleak"
)

// Main runs a package's tests, and fails if a goroutine outlives them. It allows longer than
// goleak does, since nothing waits for a capture of stacks, and one of thousands can take seconds.
func Main(m *testing.M) {
	if status := m.Run(); status != 0 {
		os.Exit(status)
	}
	end := time.Now().Add(30 * time.Second)
	for err := goleak.Find(); err != nil; err = goleak.Find() {
		if time.Now().After(end) {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
	}
}
