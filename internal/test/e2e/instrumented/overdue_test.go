package instrumented

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestALongPollIsNotOverdueOnceItIsKnown(t *testing.T) {
	for name, path := range map[string]string{"with a route from its start": "/routed/poll", "named at its end": "/poll"} {
		t.Run(name, func(t *testing.T) {
			f, s := start(t), startShop(t)
			s.poll(t, path)
			learning := tally(dump(t, f, "request.notable"), "name", "reason")
			s.poll(t, path)
			assert.Equal(t, learning, tally(dump(t, f, "request.notable"), "name", "reason"))
		})
	}
}
