package catalog

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestARecordedNameHasNoValues(t *testing.T) {
	for name, want := range map[string]string{
		"GET /search?q=secret":                            "GET /search…",
		"GET https://ann:secret@example.com/a":            "GET https://*/a",
		"GET /users/ann@example.com/orders/1234567":       "GET /users/*/orders/*",
		"GET /reset/0b9e6a52-7c1d-4f3e-8a6b-5d2c9e1f4a70": "GET /reset/*",
		"GET /files/kQzXw7LmNpRtVbYcDfGh3JsAe.pdf":        "GET /files/*.pdf",
		"query SELECT id FROM users WHERE name = 'ann'":   "query SELECT id FROM users WHERE name …",
		"INSERT INTO cards VALUES (4111111111111111,'a')": "INSERT INTO cards VALUES (*,…",
		strings.Repeat("x", 1000):                         strings.Repeat("x", MaxName-len("…")) + "…",
	} {
		assert.Equal(t, want, RecordedName(name))
	}
	for _, name := range []string{
		"", "GET /api/v2/items/{id}", "S3.ListObjectsV2", "sha256", "SELECT users", "résumé 2024",
		"google.cloud.speech.v1p1beta1.Speech/LongRunningRecognize", "envoy.service.auth.v3.Authorization/Check2",
	} {
		assert.Equal(t, name, RecordedName(name))
		assert.Zero(t, testing.AllocsPerRun(10, func() { RecordedName(name) }), name)
	}
}
