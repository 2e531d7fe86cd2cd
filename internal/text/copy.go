package text

import (
	"hash/maphash"
	"strings"
	"sync/atomic"
)

// maxShared bounds the memory that recent can pin.
const maxShared = 256

var (
	seed = maphash.MakeSeed()
	// recent spares a name that comes again an allocation. A name has two places here, and takes one
	// from an older name if both are in use.
	recent [1 << 10]atomic.Pointer[string]
)

// Copy returns a string equal to name, in memory of the library's own. The library keeps names for
// longer than the call that gave them, and a caller's may be in memory that is unmapped afterwards.
func Copy(name string) string {
	if len(name) > maxShared {
		return strings.Clone(name)
	}
	return *Share(name)
}

// Share is [Copy] for a name that is kept in an atomic pointer. Nobody may write through the result.
func Share(name string) *string {
	if len(name) > maxShared {
		return new(strings.Clone(name))
	}
	index := maphash.String(seed, name) % uint64(len(recent))
	first, second := &recent[index], &recent[index^1]
	for _, place := range [...]*atomic.Pointer[string]{first, second} {
		if own := place.Load(); own != nil && *own == name {
			return own
		}
	}
	own := strings.Clone(name)
	if older := first.Swap(&own); older != nil {
		second.Store(older)
	}
	return &own
}
