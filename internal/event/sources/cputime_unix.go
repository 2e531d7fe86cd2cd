//go:build unix

package sources

import (
	"syscall"
	"time"
)

// processCPU returns how much processor time the kernel has given the process, or 0 if it does not say.
func processCPU() time.Duration {
	var usage syscall.Rusage
	if syscall.Getrusage(syscall.RUSAGE_SELF, &usage) != nil {
		return 0
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
