package main

import (
	"compress/gzip"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// receive answers as an OTLP receiver that has accepted everything.
func receive(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", r.Header.Get("Content-Type"))
	if r.Header.Get("Content-Type") == "application/json" {
		must(io.WriteString(w, `{"partialSuccess":{}}`))
	}
}

func page(status int, contentType, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header()["Content-Type"] = strings.Fields(contentType)
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body) // some statuses allow no body
	}
}

// exportTo sends the first format's recording to a server of its own.
func exportTo(t *testing.T, handler http.HandlerFunc) outcome {
	server := httptest.NewServer(handler)
	defer server.Close()
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", server.URL)
	return fermataWith(t, nil, "export", "--otlp", version1)
}

func assertNothingSent(t *testing.T, o outcome, why string) {
	t.Helper()
	assert.Equal(t, statusFailed, o.status)
	assert.Empty(t, o.stdout)
	assert.Contains(t, o.stderr, why)
}

func overBothEncodings(t *testing.T, name string, test func(t *testing.T)) {
	for _, protocol := range []string{"http/protobuf", "http/json"} {
		t.Run(name+" "+protocol, func(t *testing.T) {
			t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
			test(t)
		})
	}
}

func TestOTLPFailsUnlessAReceiverAnswers(t *testing.T) {
	for name, handler := range map[string]http.HandlerFunc{
		"a web page":         page(200, "text/html", "<html>Welcome</html>"),
		"a health check":     page(200, "text/plain", "ok"),
		"an empty page":      page(200, "", ""),
		"no content":         page(204, "", ""),
		"another API":        page(200, "application/json", `{"status":"ok"}`),
		"a list":             page(200, "application/json", `[]`),
		"a mislabelled page": page(200, "application/x-protobuf", "<html>Welcome</html>"),
	} {
		overBothEncodings(t, name, func(t *testing.T) { assertNothingSent(t, exportTo(t, handler), "not an OTLP receiver") })
	}
}

func TestOTLPOverGRPCFailsAtAWebPage(t *testing.T) {
	t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
	t.Setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "200")
	assertNothingSent(t, exportTo(t, page(200, "text/html", "<html>Welcome</html>")), "after 0 spans")
}

func redirect(status int, to string, there http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/v1/traces" {
			http.Redirect(w, r, to, status)
		} else {
			there(w, r)
		}
	}
}

func TestOTLPFollowsARedirectOnlyToAReceiver(t *testing.T) {
	for _, status := range []int{301, 302, 303, 307, 308} {
		overBothEncodings(t, http.StatusText(status), func(t *testing.T) {
			o := exportTo(t, redirect(status, "/login", page(200, "text/html", "Log in")))
			assertNothingSent(t, o, "/login")

			o = exportTo(t, redirect(status, "/moved", receive))
			assert.Equal(t, status >= 307, o.status == 0, "only 307 and 308 send the spans again: %s", o.stderr)
		})
	}
}

func TestOTLPTakesItsHeadersToNoOtherHost(t *testing.T) {
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the other host got a request") }))
	defer other.Close()
	elsewhere := strings.Replace(other.URL, "127.0.0.1", "localhost", 1)
	assertNothingSent(t, exportTo(t, redirect(307, elsewhere, nil)), elsewhere)
}

func TestOTLPSeesARejectionInJSON(t *testing.T) {
	t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json")
	o := exportTo(t, page(200, "application/json;charset=utf-8", `{"partialSuccess":{"rejectedSpans":"2","errorMessage":"too old"},"newer":1}`))
	assertNothingSent(t, o, "too old")
}

func TestOTLPMayBeJSON(t *testing.T) {
	t.Setenv("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")
	for _, protocol := range []string{"http/json", "HTTP/JSON"} {
		t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
		o := exportTo(t, func(w http.ResponseWriter, r *http.Request) {
			assert.Equal(t, "application/json", r.Header.Get("Content-Type"))
			body := string(must(io.ReadAll(must(gzip.NewReader(r.Body)))))
			assert.Regexp(t, `(?i)"traceId": ?"`+itsTrace+`"`, body)
			assert.Regexp(t, `"kind": ?1`, body)
			assert.NotRegexp(t, `Id": ?"[^"]*[^0-9a-fA-F"]`, body, "every id is in hex")
			receive(w, r)
		})
		assert.Contains(t, o.stdout, "sent", o.stderr)
	}
}

func TestOTLPObeysTheVariablesForTLSAndHeaders(t *testing.T) {
	for _, prefix := range []string{"OTEL_EXPORTER_OTLP_", "OTEL_EXPORTER_OTLP_TRACES_"} {
		overBothEncodings(t, prefix, func(t *testing.T) {
			var key atomic.Value
			server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				key.Store(r.Header.Get("Api-Key"))
				receive(w, r)
			}))
			server.TLS, server.Config.ErrorLog = &tls.Config{ClientAuth: tls.RequireAnyClientCert}, log.New(io.Discard, "", 0)
			server.StartTLS()
			defer server.Close()
			save := func(kind string, der []byte) string {
				path := filepath.Join(t.TempDir(), "file.pem")
				require.NoError(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
				return path
			}
			certificate := save("CERTIFICATE", server.Certificate().Raw)
			t.Setenv(prefix+"ENDPOINT", server.URL)
			t.Setenv(prefix+"HEADERS", "api-key=a%20b")
			assertNothingSent(t, fermataWith(t, nil, "export", "--otlp", version1), "unknown authority")

			t.Setenv(prefix+"CERTIFICATE", certificate)
			t.Setenv(prefix+"CLIENT_CERTIFICATE", certificate)
			t.Setenv(prefix+"CLIENT_KEY", save("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey))))
			assert.Contains(t, fermata(t, "export", "--otlp", version1), "sent")
			assert.Equal(t, "a b", key.Load())

			t.Setenv(prefix+"CERTIFICATE", "main.go")
			assertNothingSent(t, fermataWith(t, nil, "export", "--otlp", version1), "main.go")
		})
	}
}

func TestOTLPObeysTheTimeout(t *testing.T) {
	t.Setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "3600000")
	t.Setenv("OTEL_EXPORTER_OTLP_TRACES_TIMEOUT", "50")
	var requests atomic.Int32
	o := exportTo(t, func(_ http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		_, _ = io.Copy(io.Discard, r.Body) // only then does the server notice that the client has gone
		<-r.Context().Done()
	})
	assertNothingSent(t, o, "deadline exceeded")
	assert.LessOrEqual(t, requests.Load(), int32(1), "the timeout is of a batch, with its retries")
}
