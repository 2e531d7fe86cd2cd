package safepoint

import (
	"fmt"
	"strings"
	"time"

	"github.com/fermata-go/fermata/internal/sys/stack"
)

// A Straggler is a worker that an operation was still waiting for.
type Straggler struct {
	Name  string
	Late  time.Duration // how long it had been waited for
	Cause Cause
	// Stack is the one it had while late, two lines to a frame. It is empty if none
	// was taken in time, or if it was not certain which goroutine is the worker's.
	Stack string
	// Where is the innermost frame of Stack outside Go's standard library and this
	// one, as "pkg.Function file.go:12".
	Where string

	frames *stack.Stack // what Stack is the text of
}

// A Cause is why a worker was late.
type Cause string

// The causes.
const (
	CauseUnknown      Cause = ""
	CauseComputing    Cause = "computing"     // it ran without reaching a safe point
	CauseBlocked      Cause = "blocked"       // it waited without saying so
	CauseWaiting      Cause = "waiting"       // it was safe but inside, which delays only a grace period
	CauseNotScheduled Cause = "not_scheduled" // it was ready, and Go ran others
)

func (s *Straggler) describe(seen *sighting) {
	s.frames, s.Stack, s.Where, s.Cause = seen.stack, seen.stack.String(), seen.where, seen.cause
}

func (d *debt) straggler() Straggler {
	s := Straggler{Name: d.name, Late: d.length()}
	if seen := d.sighting.Load(); seen != nil {
		s.describe(seen)
	}
	probed := time.Duration(d.round.probed.Load())
	hadTurn := probed != 0 && probed < d.end() || s.Late >= time.Duration(d.round.crowding.Load())
	if s.Cause != CauseBlocked && s.Cause != CauseWaiting && !hadTurn {
		s.Cause = CauseNotScheduled
	}
	return s
}

// stragglers describes those that the round is waiting for.
func (r *round) stragglers() []Straggler {
	r.collect()
	return describe(r.filter((*debt).blameworthy))
}

func describe(debts []*debt) (stragglers []Straggler) {
	for _, d := range debts {
		stragglers = append(stragglers, d.straggler())
	}
	return stragglers
}

// String returns the name, with the cause and place if they are known.
func (s Straggler) String() string {
	why := strings.ReplaceAll(string(s.Cause), "_", " ")
	if s.Where != "" {
		why = strings.TrimSpace(why + " in " + s.Where)
	}
	if why == "" {
		return fmt.Sprintf("%q", s.Name)
	}
	return fmt.Sprintf("%q (%s)", s.Name, why)
}
