package analysis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fermata-go/fermata/internal/analysis/source"
	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/event/format"
	"github.com/fermata-go/fermata/internal/event/settings"
	"github.com/fermata-go/fermata/internal/text"
)

const (
	// maxRequestNames keeps the histograms, at 40 KiB each, to 40 MiB.
	maxRequestNames = 1000
	// maxCandidateNames bounds the names that are counted to find the most frequent. A name that has
	// more than one request in so many is sure to be among them.
	maxCandidateNames = 5 * maxRequestNames
)

// Requests describes a recording's requests.
type Requests struct {
	Names      []RequestsOfName `json:"names"`    // the most frequent first
	Services   int              `json:"services"` // how many have requests, ended or in progress
	InProgress OpenList         `json:"in_progress"`
	Notes      []string         `json:"notes"` // what the counts leave out, or why there are none
}

// RequestsOfName describes the requests of one name in one service. The spread and the failures are
// of those that ended while the recorder had every span. Of other times it has only the notable
// requests, which would make the percentiles too high.
type RequestsOfName struct {
	Service string `json:"service"`
	Name    string `json:"name"`
	Spread
	Failed    int64          `json:"failed"`    // the request's own span has the status error
	Uncounted int64          `json:"uncounted"` // those from other times
	Slowest   SlowestRequest `json:"slowest"`   // of all, counted or not

	slowest event.Record
}

// A SlowestRequest is the longest request of a name.
type SlowestRequest struct {
	Trace  TraceID       `json:"trace_id"`
	Start  time.Time     `json:"start"`
	Length time.Duration `json:"duration_ns"`
}

// Limit keeps the n most frequent names, and the n oldest requests in progress.
func (r *Requests) Limit(n int) {
	r.InProgress.Limit(n)
	if len(r.Names) > n {
		r.Notes = append(r.Notes, fmt.Sprintf("These are the most frequent %d of %d names; --top lists more.", n, len(r.Names)))
		r.Names = r.Names[:n]
	}
}

// serviceOf returns the name of a recorder's service.
func serviceOf(info *format.Info) string { return cmp.Or(info.Resource["service.name"], info.Program) }

type serviceAndName struct{ service, name string }

// A requestCounter needs two readings. The first finds when the spans are whole, which names are the
// most frequent, and what is in progress. The second counts.
type requestCounter struct {
	src    *source.Source
	filter *Filter

	spans, requests int64 // in the whole recording
	frequent        map[serviceAndName]*int64
	open            OpenEvents
	rows            map[serviceAndName]*RequestsOfName
}

func newRequestCounter(src *source.Source, filter *Filter) *requestCounter {
	return &requestCounter{src: src, filter: filter, frequent: map[serviceAndName]*int64{}, rows: map[serviceAndName]*RequestsOfName{}}
}

// survey takes each event of the first reading.
func (c *requestCounter) survey(r event.Record) {
	switch r.Schema().Name {
	case catalog.InProgress.Name:
		if isOpenRequest(r) && c.filter.Keeps(c.src, r) {
			c.open.Add(c.src, r)
		}
	case catalog.Span.Name:
		c.spans++
		f := catalog.Span.Decode(r)
		if !f.Request {
			return
		}
		c.requests++
		if c.filter.Keeps(c.src, r) {
			c.vote(serviceAndName{serviceOf(c.src.Chunk), f.RequestName()})
		}
	}
}

// vote finds the frequent names by the method of Misra and Gries, so that a flood of names with ids
// in them leaves the others their rows: a name that finds no room cancels one vote for each that has.
func (c *requestCounter) vote(key serviceAndName) {
	switch votes := c.frequent[key]; {
	case votes != nil:
		*votes++
	case len(c.frequent) < maxCandidateNames:
		c.frequent[serviceAndName{key.service, strings.Clone(key.name)}] = new(int64(1))
	default:
		for key, votes := range c.frequent {
			*votes--
			if *votes == 0 {
				delete(c.frequent, key)
			}
		}
	}
}

// row returns the row that a name is counted in.
func (c *requestCounter) row(key serviceAndName) *RequestsOfName {
	if row := c.rows[key]; row != nil {
		return row
	}
	if len(c.rows) >= maxRequestNames {
		key = serviceAndName{other, other}
	}
	if c.rows[key] == nil {
		key.name = strings.Clone(key.name)
		c.rows[key] = &RequestsOfName{Service: key.service, Name: key.name}
	}
	return c.rows[key]
}

// count makes the second reading. first is the summary of the first.
func (c *requestCounter) count(ctx context.Context, first Summary) (Requests, error) {
	names := slices.SortedFunc(maps.Keys(c.frequent), func(a, b serviceAndName) int {
		return cmp.Or(cmp.Compare(*c.frequent[b], *c.frequent[a]), cmp.Compare(a.name, b.name), cmp.Compare(a.service, b.service))
	})
	for _, key := range names[:min(len(names), maxRequestNames)] {
		c.row(key)
	}
	whole := map[string]source.Stretches{} // of the recorders that lack spans
	for _, run := range first.Runs {
		if _, evicted := run.Evicted[event.Span.String()]; evicted {
			whole[run.ID] = c.src.Whole(run.ID, event.Span)
		}
	}
	var err error
	if c.requests > 0 {
		err = c.src.Each(ctx, func(r event.Record) bool {
			if catalog.Span.Is(r) {
				stretches, lacksSpans := whole[c.src.Run]
				c.add(r, !lacksSpans || stretches.Contain(r.End()))
			}
			return true
		})
	}
	result := c.finish()
	result.Notes = c.notes(result, first, whole)
	return result, err
}

func (c *requestCounter) add(r event.Record, counted bool) {
	f := catalog.Span.Decode(r)
	if !f.Request {
		return
	}
	c.open.End(c.src, r)
	if !c.filter.Keeps(c.src, r) {
		return
	}
	row := c.row(serviceAndName{serviceOf(c.src.Chunk), f.RequestName()})
	if row.Count+row.Uncounted == 0 || r.Duration() > row.slowest.Duration() {
		row.slowest = r.Clone()
	}
	if !counted {
		row.Uncounted++
		return
	}
	row.add(r.Duration())
	if f.Status == catalog.StatusError {
		row.Failed++
	}
}

func (c *requestCounter) finish() Requests {
	result, services := Requests{Names: []RequestsOfName{}, InProgress: c.open.list(c.src)}, map[string]bool{}
	for _, row := range c.rows {
		row.finish()
		row.Slowest = SlowestRequest{row.slowest.TraceID(), row.slowest.Start().UTC(), row.slowest.Duration()}
		result.Names, services[row.Service] = append(result.Names, *row), true
	}
	for _, item := range result.InProgress.Oldest {
		services[item.Service] = true
	}
	delete(services, other)
	result.Services = len(services)
	slices.SortFunc(result.Names, func(a, b RequestsOfName) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(b.Slowest.Length, a.Slowest.Length), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Service, b.Service))
	})
	return result
}

// notes says what the counts leave out. whole has the recorders that lack spans.
func (c *requestCounter) notes(result Requests, first Summary, whole map[string]source.Stretches) []string {
	notes := []string{}
	note := func(format string, args ...any) {
		if text := fmt.Sprintf(format, args...); !slices.Contains(notes, text) {
			notes = append(notes, text)
		}
	}
	for _, run := range first.Runs {
		if stretches, lacksSpans := whole[run.ID]; lacksSpans {
			note("%s, pid %d: %s", serviceOf(&run), run.PID, describeWhole(stretches))
		}
	}
	var uncounted int64
	for _, row := range result.Names {
		uncounted += row.Uncounted
	}
	if uncounted > 0 {
		note("Requests from other times, such as notable ones that were kept, can be the slowest but are in no count or percentile. There are %d.", uncounted)
	}
	for _, setting := range spanSettings(first) {
		if !setting.On {
			note(`The event "span" was off in the recorder's settings, for some or all of the time.`)
			continue
		}
		if setting.Threshold > 0 {
			note(`A threshold on "span" left out requests shorter than %s, so the counts are too low and the percentiles too high.`, text.Duration(setting.Threshold))
		}
		if setting.Throttle.Count > 0 {
			note(`A throttle on "span" left out any spans past %d in %s, so the counts may be too low and the percentiles skewed.`, setting.Throttle.Count, setting.Throttle.Per)
		}
	}
	if first.Lost > 0 && c.spans > 0 {
		note("%d events were lost while recording, and requests may be among them.", first.Lost)
	}
	if c.rows[serviceAndName{other, other}] != nil {
		note("There are over %d names, so the rarest are together in %s.", maxRequestNames, other)
	}
	switch {
	case len(result.Names) > 0:
	case c.requests > 0:
		note("No request that has ended passes the filters; fermata summary says what the recording covers.")
	case c.spans > 0 || slices.ContainsFunc(first.InProgress.Oldest, isRequestItem):
		note("No request has ended in the recording.")
	default:
		note("The recording has no span. Call fermata.Start when the service starts: it records each OpenTelemetry span, such as those of otelhttp and otelgrpc.")
	}
	return notes
}

func isRequestItem(item OpenItem) bool { return item.Kind == catalog.OpenRequest }

func describeWhole(whole source.Stretches) string {
	if len(whole) == 0 {
		return "the recording has all spans of no time, so no request is counted."
	}
	from, to := text.Time(whole[0].From), text.Time(whole[len(whole)-1].To)
	if len(whole) > 1 {
		return fmt.Sprintf("the counts are of the %d stretches from %s to %s of which the recording has all spans.", len(whole), from, to)
	}
	return fmt.Sprintf("the counts are of %s to %s (%s), of which the recording has all spans.", from, to, text.Duration(whole[0].To.Sub(whole[0].From)))
}

// spanSettings returns each setting that the span event has had.
func spanSettings(s Summary) (all []event.Setting) {
	var texts []string
	for _, run := range s.Runs {
		texts = append(texts, run.Settings)
	}
	for _, change := range s.Changes {
		texts = append(texts, change.Previous)
	}
	for _, text := range texts {
		if parsed, err := settings.Parse(text); err == nil { // or else it was cut
			all = append(all, parsed.Select(catalog.Span.Name, event.Setting{}))
		}
	}
	return all
}

// CountRequests describes the requests that pass filter. It reads src twice, so src must be kept.
func CountRequests(ctx context.Context, src *source.Source, filter *Filter) (Requests, error) {
	summary, c := newSummarizer(src), newRequestCounter(src, filter)
	err := src.Each(ctx, func(r event.Record) bool {
		c.survey(r)
		return summary.add(r)
	})
	if err != nil && !errors.Is(err, format.ErrIncomplete) {
		return Requests{}, err
	}
	result, secondErr := c.count(ctx, summary.finish())
	return result, cmp.Or(secondErr, err)
}
