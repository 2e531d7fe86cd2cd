package analysis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fermata-go/fermata/internal/analysis/critical"
	"github.com/fermata-go/fermata/internal/analysis/source"
	"github.com/fermata-go/fermata/internal/event/format"
)

// A Question says what to explain: one trace, one stop, or else the incidents in a window.
type Question struct {
	Window
	Trace     TraceID
	Safepoint int64
	Top       int // how many incidents, and how many tasks

	onPath func(*subject, []critical.Step) // may be nil
}

func (q *Question) isOfOne() bool { return q.Trace != (TraceID{}) || q.Safepoint != 0 }

// An Explanation says where the time of one request, task or stop went.
type Explanation struct {
	Subject      string        `json:"subject"`
	Service      string        `json:"service,omitempty"`
	Trace        TraceID       `json:"trace_id,omitzero"`
	Start        time.Time     `json:"start"`
	Length       time.Duration `json:"length_ns"`
	Usual        time.Duration `json:"usual_ns,omitempty"` // for its name
	InProgress   bool          `json:"in_progress,omitempty"`
	Traced       bool          `json:"go_trace"` // its parts come from Go's execution trace
	Parts        []Part        `json:"parts"`    // of its critical path: they do not overlap, and add up to Length
	Stops        []Stop        `json:"stops"`    // that held it
	Surroundings Surroundings  `json:"surroundings"`
	Caveats      []string      `json:"caveats"`
	Verdict      Verdict       `json:"verdict"`
	Incident     *Incident     `json:"incident,omitempty"` // that it stands for

	subject *subject
	reasons []reason
	judged  bool
	key     string // the same for requests with one cause
}

// Explain reads src twice, or more often if the subjects have much evidence, so it must be kept.
func Explain(ctx context.Context, src *source.Source, q *Question) ([]Explanation, error) {
	var all []*Explanation
	var incomplete error
	collect := func(explanations []*Explanation, err error) error {
		all = append(all, explanations...)
		if errors.Is(err, format.ErrIncomplete) {
			incomplete, err = cmp.Or(incomplete, err), nil
		}
		return err
	}
	for _, plain := range src.TakeGoTraces() {
		if err := collect(explainGoTrace(ctx, plain, q)); err != nil {
			return nil, err
		}
	}
	if !src.Empty() {
		if err := collect(explainRecordings(ctx, src, q)); err != nil {
			return nil, err
		}
	}
	judgeAll(all)
	chosen := chooseIncidents(all, q)
	if len(chosen) == 0 {
		return nil, q.nothingFound(src, incomplete)
	}
	return chosen, incomplete
}

func explainRecordings(ctx context.Context, src *source.Source, q *Question) (all []*Explanation, err error) {
	subjects, err := choose(ctx, src, q)
	for len(subjects) > 0 && (err == nil || errors.Is(err, format.ErrIncomplete)) {
		var g *gatherer
		g, err = gather(ctx, src, subjects)
		if err != nil && !errors.Is(err, format.ErrIncomplete) {
			break
		}
		for _, info := range src.Runs {
			if run := g.runs[info.ID]; run != nil {
				all = append(all, run.explain(ctx, info, q)...)
			}
		}
		subjects, err = subjects[len(g.subjects):], cmp.Or(ctx.Err(), err)
	}
	return all, err
}

func (q *Question) nothingFound(src *source.Source, incomplete error) error {
	what := "request, task or stop"
	if q.Trace != (TraceID{}) {
		what = fmt.Sprintf("event of trace %x", q.Trace[:])
	} else if q.Safepoint != 0 {
		what = fmt.Sprint("stop with id ", q.Safepoint)
	} else if q.From.text != "" || q.To.text != "" {
		what += " in that window"
	}
	message := "the recording has no " + what
	if n := len(src.Runs); n > 0 {
		message += fmt.Sprintf("; it covers %s to %s, and leaves out what was under a threshold", src.Runs[0].From.Format(time.RFC3339), src.Runs[n-1].To.Format(time.RFC3339))
	}
	if src.Empty() && q.isOfOne() {
		message = "a plain Go trace has no trace ids and no stops; leave the flag out, or give --from and --to"
	} else if src.Empty() && (q.From.text != "" || q.To.text != "") {
		message = "the Go trace has nothing to explain in that window"
	} else if src.Empty() {
		message = "the Go trace has no task, no request, and no wait of a millisecond or more that anyone was waiting on"
	}
	if incomplete != nil {
		message += " (" + incomplete.Error() + ")"
	}
	return errors.New(message)
}

// newExplanation returns all but the verdict, which may need others' explanations.
func (s *subject) newExplanation(reasons []reason) *Explanation {
	e := &Explanation{
		Subject: s.describe(), Service: s.service, Trace: s.trace, Start: time.Unix(0, s.start).UTC(), Length: s.length(), Usual: s.usual,
		InProgress: s.open, Stops: []Stop{}, Parts: []Part{}, Caveats: []string{}, subject: s,
	}
	rest := e.Length
	e.reasons = slices.DeleteFunc(reasons, func(r reason) bool { return r.Time <= 0 })
	slices.SortStableFunc(e.reasons, func(a, b reason) int {
		return cmp.Or(cmp.Compare(b.Time, a.Time), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.What, b.What))
	})
	for i := len(e.reasons) - 1; i > 0; i-- {
		rest -= e.reasons[i].Time
	}
	if len(e.reasons) > 0 {
		e.reasons[0].Time = rest // shares of a wait are rounded
	}
	small := Part{Kind: Others}
	for i, r := range e.reasons {
		if i < maxParts && r.Time >= e.Length/minPartShare {
			e.Parts = append(e.Parts, r.Part)
		} else {
			small.Time += r.Time
		}
	}
	if left := len(e.reasons) - len(e.Parts); left == 1 {
		e.Parts = append(e.Parts, e.reasons[len(e.Parts)].Part)
	} else if left > 1 {
		small.What = fmt.Sprintf("%d smaller parts", left)
		e.Parts = append(e.Parts, small)
	}
	return e
}

// maxParts is how many parts are listed by themselves, of those that have one part in minPartShare of the time.
const maxParts, minPartShare = 12, 200
