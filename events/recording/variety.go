package recording

import (
	"cmp"
	"slices"

	"github.com/fermata-go/fermata/internal/event/catalog"
)

// byVariety returns the indexes of n items, which are oldest first, in the order of their worth. An item
// is worth the less, the more room later ones of its kind take. So a storm of one kind pushes out only its own.
func byVariety(n int, describe func(i int) (kind catalog.NotableKind, size int)) []int {
	order, crowding, byKind := make([]int, 0, n), make([]int, n), map[catalog.NotableKind]int{}
	for i := n - 1; i >= 0; i-- {
		kind, size := describe(i)
		order, crowding[i] = append(order, i), byKind[kind]
		byKind[kind] += size
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(crowding[a], crowding[b]) })
	return order
}
