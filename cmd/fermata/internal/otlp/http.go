package otlp

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strconv"
	"time"

	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

const (
	defaultTimeout = 10 * time.Second // by OpenTelemetry's specification
	maxRedirects   = 10
)

// newHTTPExporter returns an exporter that succeeds only if an OTLP receiver answers, where
// OpenTelemetry's own is content with any 2xx status. Checking answers takes a client of our
// own, to which the exporter applies neither the variables for TLS nor the timeout.
func newHTTPExporter(ctx context.Context, contentType string) (sdktrace.SpanExporter, error) {
	config, err := tlsConfig()
	if err != nil {
		return nil, err
	}
	base := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: config, ForceAttemptHTTP2: true, IdleConnTimeout: time.Minute}
	client := &http.Client{Transport: transport{base, contentType}, CheckRedirect: checkRedirect}
	exporter, err := otlptracehttp.New(ctx, otlptracehttp.WithHTTPClient(client))
	if err != nil {
		return nil, err
	}
	timeout := defaultTimeout
	if milliseconds, err := strconv.Atoi(variable("TIMEOUT")); err == nil { // the exporter logs a value that is no number
		timeout = time.Duration(milliseconds) * time.Millisecond
	}
	return httpExporter{exporter, base, timeout}, nil
}

type httpExporter struct {
	sdktrace.SpanExporter
	connections *http.Transport
	timeout     time.Duration // of a batch with its retries; 0 is none
}

func (e httpExporter) ExportSpans(ctx context.Context, spans []sdktrace.ReadOnlySpan) error {
	if e.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, e.timeout)
		defer cancel()
	}
	return e.SpanExporter.ExportSpans(ctx, spans)
}

func (e httpExporter) Shutdown(ctx context.Context) error {
	defer e.connections.CloseIdleConnections()
	return e.SpanExporter.Shutdown(ctx)
}

func tlsConfig() (*tls.Config, error) {
	config := new(tls.Config)
	if path := variable("CERTIFICATE"); path != "" {
		text, err := os.ReadFile(path)
		if err != nil {
			return nil, fmt.Errorf("the OTLP certificate: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(text) {
			return nil, fmt.Errorf("the OTLP certificate %s holds no certificate in PEM form", path)
		}
	}
	if certificate, key := variable("CLIENT_CERTIFICATE"), variable("CLIENT_KEY"); certificate != "" && key != "" {
		pair, err := tls.LoadX509KeyPair(certificate, key)
		if err != nil {
			return nil, fmt.Errorf("the OTLP client certificate %s: %w", certificate, err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// checkRedirect allows a redirect that sends the spans again, to the same host and with no
// less encryption. Any other would lose the spans, or give away the keys in the headers.
func checkRedirect(next *http.Request, earlier []*http.Request) error {
	first := earlier[0].URL
	switch {
	case next.Method != http.MethodPost:
		return errors.New("the endpoint redirects there without the spans, as to a login page, so it is not an OTLP receiver; check the endpoint and its headers")
	case next.URL.Hostname() != first.Hostname(), first.Scheme == "https" && next.URL.Scheme != "https":
		return errors.New("the endpoint redirects there, to another host or without TLS; if that is the OTLP receiver, make it the endpoint")
	case len(earlier) >= maxRedirects:
		return errors.New("the endpoint redirects too many times")
	}
	return nil
}
