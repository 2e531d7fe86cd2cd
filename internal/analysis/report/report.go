// Package report is the viewer: one page, with its code and its data inside it. The command
// writes it to a file, and the live page serves it.
package report

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/fermata-go/fermata/internal/analysis"
	"github.com/fermata-go/fermata/internal/analysis/source"
	"github.com/fermata-go/fermata/internal/event/format"
)

//go:embed viewer
var viewer embed.FS

func asset(names ...string) string {
	var b strings.Builder
	for _, name := range names {
		text, _ := viewer.ReadFile("viewer/" + name) // it is embedded
		b.WriteString(strings.ReplaceAll(string(text), "\r\n", "\n"))
	}
	return b.String()
}

// page returns the text before the data and after it. Its policy lets only its own script and
// style run, and lets it ask nothing of any server but its own.
var page = sync.OnceValues(func() (before, after string) {
	style := asset("style.css")
	script := `"use strict";` + asset("dom.js", "data.js", "detail.js", "timeline.js", "tables.js", "requests.js", "flame.js", "live.js", "main.js")
	hash := func(s string) string {
		sum := sha256.Sum256([]byte(s))
		return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
	}
	policy := fmt.Sprintf("default-src 'none'; script-src %s; style-src %s; connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'", hash(script), hash(style))
	before, after, _ = strings.Cut(strings.NewReplacer("{{policy}}", policy, "{{style}}", style, "{{script}}", script).Replace(asset("page.html")), "{{data}}")
	return before, after
})

// LivePage returns the page with no data, which makes it ask the server that it came from.
func LivePage() string {
	before, after := page()
	return before + after
}

// Write writes the report of src, which must be kept. After an error that is
// [format.ErrIncomplete], it has written the report of what is whole.
func Write(ctx context.Context, w io.Writer, src *source.Source) error {
	overview, readErr := analysis.Survey(ctx, src)
	if readErr != nil && !errors.Is(readErr, format.ErrIncomplete) {
		return readErr
	}
	// As base64, nothing in a recording can be taken for markup.
	var packed bytes.Buffer
	zw := gzip.NewWriter(&packed)
	if err := errors.Join(json.NewEncoder(zw).Encode(newData(overview)), zw.Close()); err != nil {
		return err
	}
	before, after := page()
	_, err := io.WriteString(w, before+base64.StdEncoding.EncodeToString(packed.Bytes())+after)
	return cmp.Or(err, readErr)
}
