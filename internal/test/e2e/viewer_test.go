//go:build unix

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fermata-go/fermata/events"
	"github.com/fermata-go/fermata/events/recording"
	"github.com/fermata-go/fermata/safepoint"
)

func openReport(t *testing.T, recording string) tab {
	path := filepath.Join(t.TempDir(), "report.html")
	fermataProgram.run(t, nil, "report", "-o", path, recording)
	return openTab(t, "file://"+path, "file://"+path)
}

func TestFromAFindingToTheStragglersStack(t *testing.T) {
	const trace = "4bf92f3577b34da6a3ce929d0e0e4736"
	b := openReport(t, "../../event/format/testdata/v1.fermata")
	assert.Contains(t, b.text("#findings li"), "Add a poll in main.compact, main.go:31")
	b.do(chromedp.Click(css("#findings li button")))
	assert.Contains(t, b.text("#detail .stack"), "main.compact\n\texample.com/service/main.go:31")

	b.do(chromedp.Click(css("#zoom-all")))
	whole := b.text("#range")
	b.do(chromedp.Click(css("#zoom-in")))
	half := b.text("#range")
	assert.NotEqual(t, whole, half)
	b.do(chromedp.SendKeys(css("#timeline"), "-"))
	assert.Equal(t, whole, b.text("#range"), "from the keyboard")
	b.do(chromedp.SendKeys(css("#timeline"), "n"))
	assert.Contains(t, b.text("#detail h3"), "Stop 2: audit")

	b.do(chromedp.SendKeys(css("#timeline"), "0"))
	x, y := b.pointAt(0.3, 2)
	b.do(chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, x, y))
	b.awaitText("#tip", "compactor · computing")
	b.do(chromedp.MouseClickXY(x, y))
	assert.Contains(t, b.text("#detail h3"), "Stop 1: checkpoint")
	picture := func() string { return evaluate[string](b, `document.querySelector("#timeline canvas").toDataURL()`) }
	b.do(chromedp.SendKeys(css("#timeline"), "+"))
	before := picture()
	b.do(chromedp.SendKeys(css("#timeline"), kb.ArrowRight))
	assert.NotEqual(t, before, picture(), "it pans")

	b.do(chromedp.SendKeys(css("#search"), "00-"+strings.ToUpper(trace)+"-0102030405060708-01"))
	assert.Equal(t, "4 events", b.text("#found"))
	assert.Contains(t, b.text("#detail"), "held by checkpoint")

	assert.Equal(t, "1", b.text("#stops tbody td"))
	b.do(chromedp.Click(css("#stops th:first-child button")))
	assert.Equal(t, "2", b.text("#stops tbody td"), "sorted by id")
	assert.Contains(t, b.text("#events"), "db.query")
}

func TestAReportOfUserEventsAloneKeepsTextAsText(t *testing.T) {
	const hostile = `</script><img src="http://127.0.0.1:1/" onerror="console.error(1)">`
	rec, err := recording.Start()
	require.NoError(t, err)
	require.NoError(t, safepoint.New().Run(t.Context(), hostile, func(w *safepoint.Worker) error {
		defer events.Define[struct{ Note string }]("page.render").Begin().End(w.Context(), struct{ Note string }{hostile})
		time.Sleep(time.Millisecond)
		return nil
	}))
	require.NoError(t, rec.Close(t.Context()))
	file, err := os.Create(filepath.Join(t.TempDir(), "events.fermata"))
	require.NoError(t, err)
	_, err = rec.WriteTo(file)
	require.NoError(t, err)
	require.NoError(t, file.Close())

	b := openReport(t, file.Name())
	assert.Contains(t, b.text("#findings"), "page.render")
	assert.Contains(t, b.text("#events"), "page.render")
	assert.Equal(t, 1, b.count("#stops-section[hidden]"))
	x, y := b.pointAt(-0.05, 2)
	b.do(chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, x, y))
	b.awaitText("#tip", hostile)
	assert.Zero(t, b.count("img"))
}

func TestTheLedgersLivePage(t *testing.T) {
	l := startLedger(t, nil, "-straggle", "150ms", "-compact-every", "100ms", "-checkpoint-every", "100ms", "-record-settings", "profile")
	page := l.url + "/debug/fermata/"
	await(t, "a straggler and both kinds of sample", func() bool {
		l.drive(t, 2000)
		return strings.Contains(fermataProgram.run(t, nil, "pauses", page), "hashWithoutPolling") &&
			strings.Contains(fermataProgram.run(t, nil, "profile", "--bias", page), "hashWithoutPolling")
	})
	b := openTab(t, l.url, linkTo(t, page))
	b.awaitText("#recent", "checkpoint")
	b.awaitText("#operations", `Waiting for "compact`)
	assert.Contains(t, b.text("#findings"), "Add a poll in main.hashWithoutPolling")

	frames := b.count("#flame button")
	b.do(chromedp.SendKeys(css("#flame-search"), "HASHwithout"))
	assert.Regexp(t, `^[1-9][\d.]*% matches`, b.text("#flame-found"))
	b.do(chromedp.SendKeys(css("#flame .match"), kb.Enter))
	assert.Less(t, b.count("#flame button"), frames, "it zooms")
	assert.Regexp(t, "hashWithoutPolling: total .*, self ", b.text("#flame-info"))
	b.do(chromedp.Click(css(`#views [value="wall"]`)))
	assert.Contains(t, b.text("#flame-notes"), "biased")
	b.do(chromedp.Click(css(`#views [value="stragglers"]`)))
	assert.Contains(t, b.text("#flame"), "hashWithoutPolling")

	b.do(chromedp.SendKeys(css("#settings"), kb.End+", task.*:off"), chromedp.SendKeys(css("#until"), "1h"+kb.Enter))
	b.awaitText("#changed", "# until")
	assert.Contains(t, fermataProgram.run(t, nil, "settings", page), "profile, task.*:off")
	b.do(chromedp.Click(css("#findings li button")))
	b.shoot("live")
	require.NoError(t, chromedp.Cancel(b.ctx))
	l.stop(t, syscall.SIGTERM)
}
