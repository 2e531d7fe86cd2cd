package analysis

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fermata-go/fermata/internal/analysis/source"
	"github.com/fermata-go/fermata/internal/sys/label"
	"github.com/fermata-go/fermata/internal/sys/stack"
)

// sampleAll adds n CPU samples of a millisecond each.
func sampleAll(n int, describe func(i int) (frames []stack.Frame, worker, labels string)) (*sampler, Samples) {
	s := newSampler(new(source.Source), &SampleFilter{ByLabels: true})
	s.filtered[CPU] = true
	for i := range n {
		frames, worker, labels := describe(i)
		key := sampleKey{Stack: s.intern(stack.FromFrames(frames)), Worker: worker, Labels: labels}
		s.sampleFor(CPU, key, time.Millisecond).Time += time.Millisecond
	}
	return s, s.finish()
}

func TestSelfTimeIsRightPastTheBoundOnStacks(t *testing.T) {
	s, samples := sampleAll(maxStacks+30_000, func(i int) ([]stack.Frame, string, string) {
		innermost := stack.Frame{Function: "main.early", File: "main.go", Line: 1}
		if i >= maxStacks+10_000 {
			innermost = stack.Frame{Function: "main.late", File: "main.go", Line: 2}
		}
		return []stack.Frame{innermost, {Function: "main.main", File: "main.go", Line: i}}, "", ""
	})
	assert.Len(t, s.byKey[CPU], maxStacks+2)
	p := samples.Profile(CPU, true, false, 2)
	assert.Equal(t, []ProfileRow{{"main.early main.go:1", time.Minute, time.Minute}, {"main.late main.go:2", 20 * time.Second, 20 * time.Second}}, p.Rows)
	require.Len(t, p.Notes, 1)
	assert.Contains(t, p.Notes[0], "30s of samples came after 50000 distinct stacks")
}

func TestInnermostFramesAreBoundedToo(t *testing.T) {
	s, samples := sampleAll(4*maxStacks, func(i int) ([]stack.Frame, string, string) {
		return []stack.Frame{{Function: fmt.Sprint("main.f", i), File: "main.go", Line: i}}, "", ""
	})
	assert.Len(t, s.innermost, 2*maxStacks+1)
	assert.Equal(t, 4*maxStacks*time.Millisecond, samples.Profile(CPU, false, false, 1).Total)
}

func TestALabelWithFewValuesOutlastsRequestIDs(t *testing.T) {
	for name, c := range map[string]struct{ samples, idBytes int }{"many": {maxSamples + 20_000, 0}, "long": {20_000, 3000}} {
		t.Run(name, func(t *testing.T) {
			frames, padding := []stack.Frame{{Function: "main.serve", File: "main.go", Line: 1}}, strings.Repeat("0", c.idBytes)
			s, samples := sampleAll(c.samples, func(i int) ([]stack.Frame, string, string) {
				return frames, []string{"", "get"}[i%2], fmt.Sprintf("request=%s%d, tenant=%d", padding, i, i%2)
			})
			assert.LessOrEqual(t, len(s.byKey[CPU]), maxSamples+2)
			assert.Less(t, s.labels.bytes, maxLabelBytes+8<<10)
			var ofTenant, ofNoWorker time.Duration
			for _, sample := range samples.Views[CPU] {
				if label.Has(sample.Labels, "tenant=1") {
					ofTenant += sample.Time
				}
				if sample.Worker == "" {
					ofNoWorker += sample.Time
				}
			}
			half := time.Duration(c.samples/2) * time.Millisecond
			assert.Equal(t, half, ofTenant)
			assert.Equal(t, half, ofNoWorker, "time outside workers never becomes a worker's")
			assert.Contains(t, strings.Join(samples.Notes(CPU), " "), "have lost labels")
		})
	}
}
