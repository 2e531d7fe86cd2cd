package analysis

import (
	"github.com/fermata-go/fermata/internal/builtin"
	"github.com/fermata-go/fermata/internal/event"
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
)

func roleOf(s *event.Schema) role {
	if !builtin.Is(s.Name) {
		return userRole
	}
	return map[string]role{
		builtin.TaskRun.Name: taskRole, builtin.Pause.Name: pauseRole, builtin.TaskQueue.Name: queueRole, builtin.Block.Name: blockRole,
		builtin.GoRuntime.Name: runtimeRole, builtin.Throttle.Name: throttleRole, event.LostName: lostRole, builtin.Settings.Name: settingsRole,
	}[s.Name]
}

func (r role) ofAWorker() bool { return r >= userRole && r <= blockRole }
