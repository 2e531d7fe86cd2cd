package catalog

import (
	"cmp"
	"fmt"
	"slices"

	"go.opentelemetry.io/otel/trace"

	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/sys/clock"
)

// InProgress is what had yet to end when a dump was taken, from its start until then. Only dumps have it.
var InProgress = define[InProgressFields]("in_progress", event.Wait, event.Setting{})

// InProgressFields covers one request, span, task, wait or operation.
type InProgressFields struct {
	Kind      string
	Name      string // of the span, the task or the operation; or what the worker waits on
	State     string // of a task or a wait; of an operation, its phase and whom it waits for
	Worker    string
	WorkerID  uint64
	Parent    string // of a span, as in SpanFields
	Goroutine uint64 // that started a span
}

// The kinds of thing in progress.
const (
	OpenRequest   = "request"
	OpenSpan      = "span"
	OpenTask      = "task"
	OpenWait      = "wait"
	OpenOperation = "operation"
	OpenMore      = "more" // its Name says how many of which kind were left out
)

// The states of a wait.
const (
	StateHeld     = "held" // by the stop that the wait is named for
	StateDeclared = "declared"
)

// MaxInProgress is how many of each kind a reporter passes on, the oldest first.
const MaxInProgress = 10_000

// An Open is one thing that is in progress.
type Open struct {
	Span   trace.SpanContext // its own or its request's; invalid if it has none
	Since  clock.Ticks
	Fields InProgressFields
}

// A ReportInProgress takes one thing that is in progress.
type ReportInProgress func(Open)

// Oldest reports things of one kind. Past MaxInProgress it says only how many more there are.
func (report ReportInProgress) Oldest(kind string, all []Open) {
	slices.SortFunc(all, func(a, b Open) int { return cmp.Compare(a.Since, b.Since) })
	for _, open := range all[:min(len(all), MaxInProgress)] {
		open.Fields.Kind = kind
		report(open)
	}
	if more := len(all) - MaxInProgress; more > 0 {
		report(Open{Since: all[MaxInProgress].Since, Fields: InProgressFields{Kind: OpenMore, Name: fmt.Sprintf("%d more of kind %s", more, kind)}})
	}
}

// InProgressReporters each pass on what is in progress in one package, and are set when that is
// initialized. They change nothing, answer during a pause, and hold no lock while they call report.
var InProgressReporters []func(report ReportInProgress)
