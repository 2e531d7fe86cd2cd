// Package percpu gives a goroutine brief, exclusive use of a small index, so that
// data sharded by that index needs no lock and stays in one processor's cache.
//
// Between Pin and Unpin a goroutine must not block, panic or call foreign code.
// What one user of an index wrote is visible to the next.
package percpu

// Max bounds the indexes. Pin returns Max or more when it has none to give; the
// caller still calls Unpin.
const Max = 1024

// CacheLine is the padding that keeps two values from sharing a line, or a pair
// of lines that the processor fetches together.
const CacheLine = 128

// Hint returns a number below n that other processors are unlikely to be using, for
// data that has a lock of its own.
func Hint(n int) int {
	i := Pin()
	Unpin(i)
	if i >= n {
		i %= n
	}
	return i
}
