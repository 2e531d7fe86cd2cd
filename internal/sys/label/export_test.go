package label

import "testing"

// EachProfileFormat runs test with each way of reading the goroutine profile.
func EachProfileFormat(t *testing.T, test func(*testing.T)) {
	defer func(was bool) { textWorks = was }(textWorks)
	textWorks = true
	t.Run("text", test)
	textWorks = false
	t.Run("proto", test)
}
