//go:build !unix

package sources

import "time"

func processCPU() time.Duration { return 0 }
