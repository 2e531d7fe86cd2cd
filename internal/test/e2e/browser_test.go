//go:build unix

package e2e

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var screenshots = flag.String("screenshots", "", "save pictures of the pages in this `directory`")

type css = chromedp.CSS

// A tab fails its test on any console error, and on any request that does not begin with its origin.
type tab struct {
	t   *testing.T
	ctx context.Context
}

// proxyName leads the browser to loopback. Unlike localhost, it is not a secure origin.
const proxyName = "proxy.test"

// openTab shows a page that must have no problem.
func openTab(t *testing.T, origin, url string) tab {
	b := newTab(t, origin)
	require.Empty(t, b.load(chromedp.Navigate(url)))
	return b
}

// load takes a step that loads a page, and returns the problem that the page shows.
func (b tab) load(step chromedp.Action[chromedp.Void]) string {
	b.t.Helper()
	b.do(step, chromedp.WaitReady(css("body[data-ready], #problem:not([hidden])")))
	return b.text("#problem")
}

// newTab starts a browser. A console error that contains one of expected is no fault.
func newTab(t *testing.T, origin string, expected ...string) tab {
	path, err := exec.LookPath("chromium")
	require.NoError(t, err, "these tests need Chromium on PATH")
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.Flag("host-resolver-rules", "MAP "+proxyName+" 127.0.0.1"), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.WindowSize(1280, 900))...)
	t.Cleanup(cancel)
	var mu sync.Mutex
	var faults []string
	ctx, cancel = chromedp.NewContext(ctx, chromedp.WithListener(func(event any) {
		mu.Lock()
		defer mu.Unlock()
		switch e := event.(type) {
		case *runtime.EventExceptionThrown:
			faults = append(faults, fmt.Sprintf("%+v", e.ExceptionDetails.Exception))
		case *runtime.EventConsoleAPICalled:
			faults = append(faults, fmt.Sprint("console.", e.Type))
		case *log.EventEntryAdded:
			// The servers end with the test's context, while a page may still be polling.
			if t.Context().Err() == nil && !slices.ContainsFunc(expected, func(text string) bool { return strings.Contains(e.Entry.Text, text) }) {
				faults = append(faults, e.Entry.Text)
			}
		case *network.EventRequestWillBeSent:
			if url := e.Request.URL; !strings.HasPrefix(url, origin) && !strings.HasPrefix(url, "data:") {
				faults = append(faults, "a request for "+url)
			}
		}
	}))
	t.Cleanup(func() {
		cancel()
		mu.Lock()
		defer mu.Unlock()
		assert.Empty(t, faults)
	})
	return tab{t, ctx}
}

func (b tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	require.NoError(b.t, chromedp.Do(b.ctx, steps...))
}

func evaluate[T any](b tab, expression string) T {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](expression))
	require.NoError(b.t, err)
	return value
}

func (b tab) text(selector string) string {
	b.t.Helper()
	return evaluate[string](b, fmt.Sprintf("document.querySelector(%q)?.textContent ?? ''", selector))
}

func (b tab) count(selector string) int {
	b.t.Helper()
	return evaluate[int](b, fmt.Sprintf("document.querySelectorAll(%q).length", selector))
}

func (b tab) awaitText(selector, want string) {
	b.t.Helper()
	await(b.t, selector+" to say "+want, func() bool { return strings.Contains(b.text(selector), want) })
}

// pointAt returns the place in the window of a point in the timeline: a share of its width, in one of its rows.
func (b tab) pointAt(share float64, row int) (x, y float64) {
	b.t.Helper()
	p := evaluate[[2]float64](b, fmt.Sprintf(`{
		const canvas = document.querySelector("#timeline canvas");
		canvas.scrollIntoView({ block: "center" });
		const box = canvas.getBoundingClientRect();
		[box.left + Timeline.labels + %v * (box.width - Timeline.labels), box.top + (%d + 0.5) * Timeline.row];
	}`, share, row))
	return p[0], p[1]
}

// shoot saves the window in both colour schemes, and checks that they differ.
func (b tab) shoot(name string) {
	b.t.Helper()
	var backgrounds []string
	for _, scheme := range []string{"dark", "light"} {
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}})
		require.NoError(b.t, err)
		backgrounds = append(backgrounds, evaluate[string](b, "getComputedStyle(document.body).backgroundColor"))
		if *screenshots != "" {
			picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
			require.NoError(b.t, err)
			require.NoError(b.t, os.WriteFile(filepath.Join(*screenshots, name+"-"+scheme+".png"), picture, 0o600))
		}
	}
	assert.NotEqual(b.t, backgrounds[0], backgrounds[1])
}
