package capture

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/fermata-go/fermata/internal/event/catalog"
)

func TestAStormKeepsToTheBudgetAndLeavesRoomForOthers(t *testing.T) {
	const budget, seconds, spans = 1000, 10, 5
	for name, nameOf := range map[string]func(int) string{
		"one name":  func(int) string { return "storm" },
		"all names": func(i int) string { return fmt.Sprint("GET /", i) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var j judge
				j.init(budget)
				admitted := 0
				for i := range 5000 * seconds {
					time.Sleep(time.Second / 5000)
					if j.admitToExport(kind{Name: nameOf(i), Reason: catalog.ReasonFailed}, spans) {
						admitted += spans
					}
					if i%1000 == 999 {
						assert.True(t, j.admitToExport(kind{Name: "rare", Reason: catalog.ReasonSlow}, spans))
						admitted += spans
					}
					if i%1000 == 499 && nameOf(0) == nameOf(1) {
						assert.True(t, j.admitToExport(kind{Name: "rare", Reason: catalog.ReasonFailed}, spans))
						admitted += spans
					}
				}
				assert.LessOrEqual(t, admitted, budget*(seconds+1))
				assert.GreaterOrEqual(t, admitted, budget*seconds)
				assert.LessOrEqual(t, len(j.counts), maxKinds+3)
			})
		})
	}
}
