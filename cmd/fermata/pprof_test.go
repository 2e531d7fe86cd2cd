package main

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime/pprof"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/google/pprof/profile"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fermata-go/fermata/events/recording"
	"github.com/fermata-go/fermata/internal/test/testutil"
	"github.com/fermata-go/fermata/safepoint"
)

var spun uint64

//go:noinline
func spin() {
	x := spun
	for i := range uint64(200_000_000) {
		x = x*31 + i
	}
	spun = x
}

// spinForTenants spins for a tenant with awkward labels, and for a plain one.
func spinForTenants(t *testing.T) {
	for _, labels := range []pprof.LabelSet{pprof.Labels("tenant", "a, b=c", "k=1, 2", "v", "worker", "the host's"), pprof.Labels("tenant", "plain")} {
		pprof.Do(t.Context(), labels, func(ctx context.Context) {
			require.NoError(t, safepoint.New().Run(ctx, "spinner", func(*safepoint.Worker) error { spin(); return nil }))
		})
	}
}

// timeOf adds up the samples that are in spin and have a label.
func timeOf(p *profile.Profile, key, value string) (sum time.Duration) {
	for _, s := range p.Sample {
		if slices.Contains(s.Label[key], value) && filepath.Ext(s.Location[0].Line[0].Function.Name) == ".spin" {
			sum += time.Duration(s.Value[len(s.Value)-1])
		}
	}
	return sum
}

func TestPprofExportMergesAndDiffsWithGosOwnProfile(t *testing.T) {
	dir := t.TempDir()
	goPath, recorded, exportPath := filepath.Join(dir, "go.pb.gz"), filepath.Join(dir, "cpu.fermata"), filepath.Join(dir, "export.pb.gz")
	var taken bytes.Buffer
	require.NoError(t, pprof.StartCPUProfile(&taken))
	spinForTenants(t)
	pprof.StopCPUProfile()
	require.NoError(t, os.WriteFile(goPath, taken.Bytes(), 0o600))

	rec := must(recording.Start(recording.WithDir(recorded), recording.WithSettings(testutil.Settings(t, "profile.cpu:period=1h"))))
	spinForTenants(t)
	spinForTenants(t)
	require.NoError(t, rec.Close(t.Context()))
	fermata(t, "export", "--format", "pprof", "-o", exportPath, recorded)

	own, ours := must(profile.Parse(&taken)), must(profile.ParseData(contents(t, exportPath)))
	merged, err := profile.Merge([]*profile.Profile{own, ours})
	require.NoError(t, err)
	for _, label := range [][2]string{{"tenant", "a, b=c"}, {"k=1, 2", "v"}, {"worker", "the host's"}, {"tenant", "plain"}} {
		key, value := label[0], label[1]
		require.Positive(t, timeOf(ours, key, value), label)
		assert.Equal(t, timeOf(own, key, value)+timeOf(ours, key, value), timeOf(merged, key, value), label)
	}
	assert.Positive(t, timeOf(ours, "_worker", "spinner"))
	assert.Zero(t, timeOf(ours, "worker", "spinner"), "that key is the host's")
	assert.Equal(t, own.Period, ours.Period)
	for _, s := range ours.Sample {
		assert.Equal(t, s.Value[1], s.Value[0]*own.Period)
	}

	out, err := exec.Command("go", "tool", "pprof", "-top", "-unit=ms", "-nodefraction=0", "-tagfocus=tenant=plain", "-diff_base", goPath, exportPath).CombinedOutput()
	require.NoError(t, err, "%s", out)
	var rows, difference int // there is no row if the difference is 0
	for _, row := range regexp.MustCompile(`(?m)^ *(-?\d+)(ms)? .*\.spin$`).FindAllSubmatch(out, -1) {
		rows, difference = rows+1, must(strconv.Atoi(string(row[1])))
	}
	assert.LessOrEqual(t, rows, 1, "both profiles have the same function: %s", out)
	assert.Equal(t, timeOf(ours, "tenant", "plain")-timeOf(own, "tenant", "plain"), time.Duration(difference)*time.Millisecond, "%s", out)

	for _, label := range []string{"tenant=a, b=c", `tenant="a, b=c"`, `"k=1, 2"=v`, " tenant=plain "} {
		assert.Contains(t, fermata(t, "profile", "--label", label, recorded), ".spin", label)
	}
	for _, label := range []string{"tenant=a", "b=c", "2=v"} {
		assert.Contains(t, fermata(t, "profile", "--label", label, recorded), "No cpu sample passes", label)
	}
}
