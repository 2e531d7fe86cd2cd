package label

import (
	"bytes"
	"runtime/pprof"
	"strings"
	"sync"

	"github.com/google/pprof/profile"

	"github.com/fermata-go/fermata/internal/sys/stack"
)

// takeProto is the portable twin of [takeText]. It reads pprof's documented format, which has
// to be compressed, kept whole and decoded.
func takeProto(taken func()) *Snapshot {
	var encoded bytes.Buffer
	_ = pprof.Lookup("goroutine").WriteTo(&notifyingWriter{&encoded, taken}, 0) // a Buffer cannot fail
	snapshot := newSnapshot()
	decoded, err := profile.Parse(&encoded)
	if err != nil {
		return snapshot // no stack is better than a wrong one
	}
	for _, sample := range decoded.Sample {
		g := &group{int(sample.Value[0]), sync.OnceValues(func() (*stack.Stack, bool) { return stackOf(sample) })}
		snapshot.add(g, func(key string) string { return strings.Join(sample.Label[key], "") })
	}
	return snapshot
}

// stackOf takes a stack of the profile's default depth to be truncated, since this format does not say.
func stackOf(sample *profile.Sample) (s *stack.Stack, truncated bool) {
	var addresses []uintptr
	depth := 0
	for _, location := range sample.Location {
		addresses = append(addresses, uintptr(location.Address)+1) // a location lies in the call, before the return address
		depth += len(location.Line)
	}
	return stack.FromAddresses(addresses, stack.TrimNothing), depth >= stack.MaxAddresses
}
