package tracing

import (
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/fermata-go/fermata/internal/spans"
)

// Sampler returns a head sampler that keeps the whole tree of each slow or failed
// stop, and other slow or failed operations that have no parent. base decides on
// everything else, so a request's pause is kept if the request is.
func Sampler(base sdktrace.Sampler) sdktrace.Sampler { return sampler{base} }

type sampler struct{ base sdktrace.Sampler }

func (s sampler) ShouldSample(p sdktrace.SamplingParameters) sdktrace.SamplingResult {
	if spans.Keep(p.ParentContext) {
		return sdktrace.AlwaysSample().ShouldSample(p)
	}
	return s.base.ShouldSample(p)
}

func (s sampler) Description() string { return "Fermata{" + s.base.Description() + "}" }
