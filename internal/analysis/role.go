package analysis

import (
	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/event/catalog"
)

// A role is what a type of event means to an explanation.
type role uint8

const (
	noRole role = iota
	userRole
	taskRole
	pauseRole
	queueRole
	blockRole
	runtimeRole
	throttleRole
	lostRole
	settingsRole
	spanRole
	notableRole
	keptRole
	openRole
)

func roleOf(s *event.Schema) role {
	if !catalog.Is(s.Name) {
		return userRole
	}
	return map[string]role{
		catalog.TaskRun.Name: taskRole, catalog.Pause.Name: pauseRole, catalog.TaskQueue.Name: queueRole, catalog.Block.Name: blockRole,
		catalog.GoRuntime.Name: runtimeRole, catalog.Throttle.Name: throttleRole, event.LostName: lostRole, catalog.Settings.Name: settingsRole,
		catalog.Span.Name: spanRole, catalog.Notable.Name: notableRole, catalog.Kept.Name: keptRole, catalog.InProgress.Name: openRole,
	}[s.Name]
}

func (r role) ofAWorker() bool { return r >= userRole && r <= blockRole }
