//go:build linux && (amd64 || arm64) && !purego

package clock

import (
	"os"
	"strings"
)

// usesCounter is read by the assembly, and set only at start. The kernel gives up the
// counter as its clock source when it is not steady, or not in step across processors.
var usesCounter = kernelUsesCounter()

func kernelUsesCounter() bool {
	b, err := os.ReadFile("/sys/devices/system/clocksource/clocksource0/current_clocksource")
	source := strings.TrimSpace(string(b))
	return err == nil && (source == "tsc" || source == "arch_sys_counter")
}

// Now reads the clock.
func Now() Ticks
