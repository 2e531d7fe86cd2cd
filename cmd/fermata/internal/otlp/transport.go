package otlp

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"

	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

// The content types of OTLP's two encodings.
const (
	protobufType = "application/x-protobuf"
	jsonType     = "application/json"
)

// maxAnswer bounds what is read of an answer. A receiver's is a count and a sentence.
const maxAnswer = 4 << 20

// A transport sends requests in one encoding, and makes an error of a successful answer
// that is not OTLP's. The exporter is handed every answer as Protobuf, since its older
// releases neither write JSON nor see a rejection in it.
type transport struct {
	base        http.RoundTripper
	contentType string
}

func (t transport) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Header.Get("Content-Type") == protobufType && t.contentType == jsonType {
		var err error
		request, err = inJSON(request)
		if err != nil {
			return nil, err
		}
	}
	response, err := t.base.RoundTrip(request)
	if err != nil || response.StatusCode/100 != 2 {
		return response, err
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	err = errors.Join(err, response.Body.Close())
	if err != nil {
		return nil, err
	}
	answer, err := t.parseAnswer(response.Header.Get("Content-Type"), body)
	if err != nil {
		return nil, fmt.Errorf("this is not an OTLP receiver: it answered %d with %w", response.StatusCode, err)
	}
	body, err = proto.Marshal(answer)
	if err != nil {
		return nil, err
	}
	response.Header.Set("Content-Type", protobufType)
	response.Body, response.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	return response, nil
}

// parseAnswer requires what OTLP does: an ExportTraceServiceResponse, with the request's content type.
func (t transport) parseAnswer(contentType string, body []byte) (*collector.ExportTraceServiceResponse, error) {
	if mediaType, _, _ := mime.ParseMediaType(contentType); mediaType != t.contentType {
		return nil, fmt.Errorf("the content type %q, where a receiver gives %s", contentType, t.contentType)
	}
	answer := new(collector.ExportTraceServiceResponse)
	var valid bool
	if t.contentType == protobufType {
		valid = proto.Unmarshal(body, answer) == nil
	} else {
		// A newer receiver may add fields, but an object of unknown fields alone is another API's.
		var fields map[string]json.RawMessage
		valid = json.Unmarshal(body, &fields) == nil && (len(fields) == 0 || fields["partialSuccess"] != nil || fields["partial_success"] != nil) &&
			protojson.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(body, answer) == nil
	}
	if !valid {
		return nil, fmt.Errorf("%.60q", body)
	}
	return answer, nil
}

// inJSON returns a request like one in Protobuf, whose body it consumes.
func inJSON(request *http.Request) (*http.Request, error) {
	defer request.Body.Close()
	compressed := request.Header.Get("Content-Encoding") == "gzip"
	in := io.Reader(request.Body)
	if compressed {
		var err error
		in, err = gzip.NewReader(in)
		if err != nil {
			return nil, err
		}
	}
	body, err := io.ReadAll(in)
	if err != nil {
		return nil, err
	}
	body, err = protobufToJSON(body)
	if err != nil {
		return nil, err
	}
	if compressed {
		var out bytes.Buffer
		zipper := gzip.NewWriter(&out)
		_, err = zipper.Write(body)
		err = errors.Join(err, zipper.Close())
		if err != nil {
			return nil, err
		}
		body = out.Bytes()
	}
	converted, err := http.NewRequestWithContext(request.Context(), request.Method, request.URL.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	converted.Header = request.Header.Clone()
	converted.Header.Set("Content-Type", jsonType)
	return converted, nil
}

// protobufToJSON converts a request's body. OTLP's JSON is Protobuf's, but with numbers for enums and hex for ids.
func protobufToJSON(body []byte) ([]byte, error) {
	var message collector.ExportTraceServiceRequest
	if err := proto.Unmarshal(body, &message); err != nil {
		return nil, err
	}
	for _, resource := range message.ResourceSpans {
		for _, scope := range resource.ScopeSpans {
			for _, span := range scope.Spans {
				printAsHex(&span.TraceId, &span.SpanId, &span.ParentSpanId)
				for _, link := range span.Links {
					printAsHex(&link.TraceId, &link.SpanId)
				}
			}
		}
	}
	return protojson.MarshalOptions{UseEnumNumbers: true}.Marshal(&message)
}

// printAsHex replaces each id with the bytes whose base64, which protojson prints, is the id's hex.
func printAsHex(ids ...*[]byte) {
	for _, id := range ids {
		*id, _ = base64.StdEncoding.DecodeString(hex.EncodeToString(*id)) // 16 or 32 hex digits are valid base64
	}
}
