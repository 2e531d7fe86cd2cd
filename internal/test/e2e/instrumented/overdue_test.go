package instrumented

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestALongPollIsNotOverdueOnceItIsKnown(t *testing.T) {
	f, s := start(t), startShop(t)
	s.poll(t, "/routed/poll")
	learning := tally(dump(t, f, "request.notable"), "name", "reason")
	s.poll(t, "/routed/poll")
	assert.Equal(t, learning, tally(dump(t, f, "request.notable"), "name", "reason"))
}

func TestALongPollThatIsNamedAtItsEndIsNotKeptOnceItIsKnown(t *testing.T) {
	f, s := start(t), startShop(t)
	s.poll(t, "/poll")
	s.poll(t, "/poll")
	slow := tally(dump(t, f, "request.notable"), "name", "reason")["GET /poll | slow"]
	assert.Positive(t, slow)
	assert.Eventually(t, func() bool { return f.Stats().Recording.Kept == uint64(slow) }, time.Minute, 10*time.Millisecond, "only the first few were slow")
}
