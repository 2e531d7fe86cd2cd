package recording

import (
	"cmp"
	"slices"

	"github.com/fermata-go/fermata/internal/event/catalog"
)

// byVariety returns the indexes of n items, which are oldest first, in the order of their worth. An item
// is worth the less, the more room later ones of its kind take. So a storm of one kind pushes out only its own.
// Later ones with its reason count a little too, so that failures whose names all differ do not push out slow requests.
func byVariety(n int, describe func(i int) (kind catalog.NotableKind, size int)) []int {
	order, crowding, byKind := make([]int, 0, n), make([]int, n), map[catalog.NotableKind]int{}
	byReason := map[string]int{}
	for i := n - 1; i >= 0; i-- {
		kind, size := describe(i)
		order, crowding[i] = append(order, i), byKind[kind]+byReason[kind.Reason]/16
		byReason[kind.Reason] += size
		byKind[kind] += size
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(crowding[a], crowding[b]) })
	return order
}
