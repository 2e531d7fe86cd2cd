// Package gostats reads runtime/metrics. A Go release may remove a metric or change its
// kind, and the accessors of metrics.Value then panic. Here such a metric is missing instead.
package gostats

import "runtime/metrics"

// These are variables so that tests can rename them.
var (
	runningMetric  = "/sched/goroutines/running:goroutines"
	runnableMetric = "/sched/goroutines/runnable:goroutines"
)

// Demand returns how many goroutines have a processor, the caller among them, and how many
// wait for one. If this Go does not report both numbers, they are zero and ok is false.
func Demand() (running, runnable int, ok bool) {
	samples := []metrics.Sample{{Name: runningMetric}, {Name: runnableMetric}}
	metrics.Read(samples)
	if samples[0].Value.Kind() != metrics.KindUint64 || samples[1].Value.Kind() != metrics.KindUint64 {
		return 0, 0, false
	}
	return int(samples[0].Value.Uint64()), int(samples[1].Value.Uint64()), true
}

// Runnable returns how many goroutines wait for a processor. If this Go does not report
// the number, it is zero and ok is false.
func Runnable() (n int, ok bool) {
	samples := []metrics.Sample{{Name: runnableMetric}}
	metrics.Read(samples)
	if samples[0].Value.Kind() != metrics.KindUint64 {
		return 0, false
	}
	return int(samples[0].Value.Uint64()), true
}

// A Reader keeps the latest values of a fixed set of metrics. A metric that is missing, or
// is of another kind than the one asked for, reads as zero. One goroutine uses it at a time.
type Reader struct{ samples []metrics.Sample }

// NewReader returns a Reader that has read the named metrics once.
func NewReader(names ...string) *Reader {
	r := &Reader{samples: make([]metrics.Sample, len(names))}
	for i, name := range names {
		r.samples[i].Name = name
	}
	r.Read()
	return r
}

// Read replaces the values with the current ones.
func (r *Reader) Read() { metrics.Read(r.samples) }

// Uint64 returns the value of an integer metric.
func (r *Reader) Uint64(name string) uint64 {
	if v := r.value(name); v.Kind() == metrics.KindUint64 {
		return v.Uint64()
	}
	return 0
}

// Float64 returns the value of a floating-point metric.
func (r *Reader) Float64(name string) float64 {
	if v := r.value(name); v.Kind() == metrics.KindFloat64 {
		return v.Float64()
	}
	return 0
}

// Histogram returns the value of a histogram metric, which the next Read overwrites.
// It is never nil: a missing histogram has no buckets.
func (r *Reader) Histogram(name string) *metrics.Float64Histogram {
	if v := r.value(name); v.Kind() == metrics.KindFloat64Histogram {
		return v.Float64Histogram()
	}
	return new(metrics.Float64Histogram)
}

func (r *Reader) value(name string) metrics.Value {
	for _, sample := range r.samples {
		if sample.Name == name {
			return sample.Value
		}
	}
	return metrics.Value{}
}
