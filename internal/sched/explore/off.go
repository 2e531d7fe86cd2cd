//go:build !explore

// Package explore lets a test choose how the library's goroutines interleave.
// Without the build tag "explore" it compiles to nothing.
package explore

import "sync"

// Yield marks a point at which another goroutine's step could matter.
func Yield() {}

// A Mutex is a [sync.Mutex] for very short critical sections.
type Mutex struct{ sync.Mutex }

// Lock spins a little even when sync.Mutex would not, which is whenever the P has
// other work: to park and be woken costs a hundred times the section.
func (m *Mutex) Lock() {
	for range 400 {
		if m.TryLock() {
			return
		}
	}
	m.Mutex.Lock()
}
