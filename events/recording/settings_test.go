package recording_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fermata-go/fermata/events/recording"
	"github.com/fermata-go/fermata/internal/test/testutil"
)

func TestTemporarySettingsEachLastTheirOwnTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rec := start(t, "vm.*")
		setFor := func(settings string, seconds time.Duration) {
			require.NoError(t, rec.SetSettingsFor(testutil.Settings(t, settings), seconds*time.Second))
		}
		after := func(seconds time.Duration) string {
			time.Sleep(seconds * time.Second)
			synctest.Wait()
			return rec.Settings().String()
		}
		setFor("test.number", 10)
		setFor("test.mixed", 2)
		setFor("test.number", 4)
		assert.Equal(t, time.Now().Add(10*time.Second), rec.SettingsUntil())
		assert.True(t, numbered.Enabled() && varied.Enabled())
		assert.Equal(t, "test.number, test.number", after(2))
		assert.False(t, varied.Enabled())
		assert.Equal(t, "test.number", after(7))
		setFor("*:off", 5)
		assert.False(t, numbered.Enabled())
		assert.Equal(t, "*:off", after(4))
		assert.Equal(t, "vm.*", after(1))
		assert.Zero(t, rec.SettingsUntil())

		setFor("test.number", 10)
		require.NoError(t, rec.SetSettings(testutil.Settings(t, "task.*")))
		assert.Equal(t, "task.*", after(0))
		assert.Equal(t, "task.*", after(60))

		setFor("test.number", 10)
		require.NoError(t, rec.Close(bg))
		assert.Equal(t, "test.number", after(60), "a later dump must say what was in force")
	})
}

func TestEveryChangeOfSettingsIsRecorded(t *testing.T) {
	dir := t.TempDir()
	rec, other := start(t, "vm.*", recording.WithDir(dir)), start(t, "*, go.*:off, cgroup.*:off")
	require.NoError(t, rec.SetSettings(testutil.Settings(t, "*:off")))
	require.NoError(t, rec.SetSettingsFor(testutil.Settings(t, "task.*"), time.Millisecond))
	testutil.Until(t, "they end", func() bool { return rec.SettingsUntil().IsZero() })
	require.NoError(t, rec.Close(bg))

	all, _ := dump(t, rec)
	var changes [][3]string
	for _, e := range all {
		changes = append(changes, [3]string{testutil.Field[string](t, e, "previous"), testutil.Field[string](t, e, "settings"), testutil.Field[string](t, e, "reason")})
	}
	assert.Equal(t, [][3]string{{"vm.*", "*:off", "set"}, {"*:off", "task.*", "temporary"}, {"task.*", "*:off", "expired"}}, changes)
	assert.Equal(t, recording.Stats{Recorded: 3, Streamed: 3}, rec.Stats())
	assert.Zero(t, other.Stats().Recorded)
}

func TestSettingsThatWouldSilenceTheRecorderAreRefused(t *testing.T) {
	rec := start(t, "default")
	for text, want := range map[string]string{"profle": `the nearest is "profile"`, "task.*:off": `begin with "default,"`, "*:off, defualt": `the nearest is "default"`} {
		s := testutil.Settings(t, text)
		assert.ErrorContains(t, rec.SetSettings(s), want)
		assert.ErrorContains(t, rec.SetSettingsFor(s, time.Hour), want)
		_, err := recording.Start(recording.WithSettings(s))
		assert.ErrorContains(t, err, want)
		_, err = recording.Start(recording.WithTrigger(s, t.TempDir(), time.Hour))
		assert.ErrorContains(t, err, want)
	}
	assert.Equal(t, "default", rec.Settings().String())
	start(t, "defined.later")
}
