package fermata_test

import (
	"os"
	"path/filepath"
	runtimetrace "runtime/trace"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/fermata-go/fermata"
)

func TestVariablesAreReadAsUsersTypeThem(t *testing.T) {
	for _, slow := range []string{"300ms", " 300 MS\r\n", "0.3s", `"300ms"`} {
		t.Run(slow, func(t *testing.T) {
			home := t.TempDir()
			for name, value := range map[string]string{
				"HOME": home, "USERPROFILE": home, "FERMATA_SLOW": slow, "FERMATA_DIR": "'~/recordings' ", "FERMATA_DISABLED": "No", "FERMATA_PORT": "tcp://10.0.0.1:80",
				"FERMATA_ATTRIBUTES": "a, b ,", "FERMATA_SETTINGS": `"default, test.lookup:off"`, "FERMATA_TRACING_SETTINGS": "default, test.*:off\n",
			} {
				t.Setenv(name, value)
			}
			f, exported := startDropping(t, fermata.WithSlow(time.Hour))
			ctx, span := otel.Tracer("").Start(t.Context(), "request", trace.WithTimestamp(time.Now().Add(-time.Second)))
			span.SetAttributes(attribute.Int("a", 1), attribute.Int("b", 2), attribute.Int("c", 3))
			lookup.Emit(ctx, struct{ Rows int }{1})
			span.End()
			require.NoError(t, f.Flush(t.Context()))
			assert.Equal(t, 300*time.Millisecond, field(dump(t, f, "request.notable")[0], "threshold"))
			assert.Equal(t, "a=1 b=2", field(dump(t, f, "span")[0], "attributes"))
			assert.Empty(t, dump(t, f, "test.lookup"))
			assert.Equal(t, []string{"request"}, names(exported.Ended()))
			files, err := os.ReadDir(filepath.Join(home, "recordings"))
			require.NoError(t, err)
			assert.Len(t, files, 1)
		})
	}
}

func TestAWrongVariableIsNamedAndChangesNothing(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(file, nil, 0o600))
	for _, wrong := range [][2]string{
		{"FERMATA_SLOW", "300"}, {"FERMATA_SLOW", "-1s"}, {"FERMATA_DISABLED", "maybe"}, {"FERMATA_DIR", file}, {"FERMATA_ATTRIBUTES", "http.*"},
		{"FERMATA_SETTINGS", "span:threshold=soon"}, {"FERMATA_TRACING_SETTINGS", "span:often"}, {"FERMATA_TOKEN", "x"},
		{"FERMATA_DISABLE", "true"}, {"FERMATA_SLWO", "1s"}, {"FERMATA_DIRECTORY", "d"}, {"FERMATA_SETTING", "default"},
		{"FERMATA_GO_TRACE", "sometimes"},
	} {
		t.Run(wrong[0], func(t *testing.T) {
			t.Setenv(wrong[0], wrong[1])
			before := otel.GetTracerProvider()
			_, err := fermata.Start(t.Context())
			require.ErrorContains(t, err, wrong[0])
			assert.Same(t, before, otel.GetTracerProvider())
		})
	}
}

func TestGosTracerIsOnUnlessTheVariableSaysNo(t *testing.T) {
	for value, want := range map[string]bool{"": true, "true": true, "false": false, " Off\r\n": false, "0": false} {
		t.Run(value, func(t *testing.T) {
			t.Setenv("FERMATA_GO_TRACE", value)
			f, _ := startDropping(t)
			assert.Equal(t, want, runtimetrace.IsEnabled())
			require.NoError(t, f.Shutdown(t.Context()))
			assert.False(t, runtimetrace.IsEnabled())
		})
	}
}
