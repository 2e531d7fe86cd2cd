//go:build !purego

package label

import (
	"context"
	"runtime/pprof"
	"strings"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fermata-go/fermata/internal/sys/stack"
)

func TestTheFastWaysWorkInThisGo(t *testing.T) {
	assert.True(t, pointersWork)
	assert.True(t, textWorks)
	assertTagsWork(t)
}

// assertTagsWork tags the calling goroutine, and finds it in a profile beside the host's label.
func assertTagsWork(t *testing.T) {
	profileText := func() string {
		var text strings.Builder
		require.NoError(t, pprof.Lookup("goroutine").WriteTo(&text, 1))
		return text.String()
	}
	tag, marker := &Tag{ID: 7}, stack.FunctionOf(assertTagsWork)
	for _, step := range []struct{ tenant, name string }{{"a", "x"}, {"b", "x"}, {"b", "y"}} {
		pprof.Do(t.Context(), pprof.Labels("tenant", step.tenant), func(ctx context.Context) {
			tag.Rename(step.name)
			if !tag.Fits(ctx) {
				tag.Fit(ctx)
			}
			tag.Wear()
			assert.True(t, tag.Worn())
			assert.Contains(t, profileText(), `{"fermata.name":"`+step.name+`", "fermata.worker":"7", "tenant":"`+step.tenant+`"}`)
			taken := 0
			assert.Equal(t, 1, stack.Count(Take(func() { taken++ }).Stack(7, marker).Frames(), marker))
			assert.Equal(t, 1, taken)

			tag.Remove(ctx)
			assert.Contains(t, profileText(), `{"tenant":"`+step.tenant+`"}`)
			assert.Nil(t, Take(func() {}).Stack(7, marker))
		})
	}
}

func restoreAfter(t *testing.T) {
	key := contextKey
	t.Cleanup(func() { contextKey, pointersWork, textWorks = key, true, true })
}

func TestOtherLabelPointersGiveWayToThePortableTwin(t *testing.T) {
	restoreAfter(t)
	other := func() unsafe.Pointer { return unsafe.Pointer(new(int)) }
	assert.False(t, checkPointers(other, func(unsafe.Pointer) { t.Error("Go was given a pointer of another type") }))
	pointersWork = checkPointers(getLabels, func(unsafe.Pointer) {})
	require.False(t, pointersWork)
	assertTagsWork(t)
}

func TestAnUnknownContextKeyGivesWayToThePortableTwin(t *testing.T) {
	restoreAfter(t)
	for name, key := range map[string]any{"none": nil, "not comparable": []int{}, "not the labels'": t} {
		contextKey = findContextKey(func(ctx context.Context, _ string) (string, bool) {
			ctx.Value(key)
			return "", false
		})
		pointersWork = checkPointers(getLabels, setLabels)
		require.False(t, pointersWork, name)
		assert.False(t, IsContextKey(key), name)
		assertTagsWork(t)
	}
}

func TestAnotherProfileTextGivesWayToThePortableTwin(t *testing.T) {
	restoreAfter(t)
	edited := func(from, to string) func(func()) *Snapshot {
		return func(func()) *Snapshot {
			var text strings.Builder
			require.NoError(t, pprof.Lookup("goroutine").WriteTo(&text, 1))
			p := &parser{snapshot: newSnapshot()}
			_, _ = p.Write([]byte(strings.ReplaceAll(text.String(), from, to)))
			return p.snapshot
		}
	}
	require.True(t, checkProfile(edited("", "")))
	for from, to := range map[string]string{
		"# labels: ": "# tags: ", `":"`: `": "`, " @ ": " at ", "1 @": "one @", " 0x": " ", "\n# labels": " 0x0\n# labels",
	} {
		textWorks = checkProfile(edited(from, to))
		require.False(t, textWorks, "with %q for %q", to, from)
	}
	assertTagsWork(t)
	assert.True(t, checkProfile(takeProto))
}
