package spans

import (
	"github.com/fermata-go/fermata/internal/builtin"
	"github.com/fermata-go/fermata/internal/event"
)

// Select turns what the user wants as spans into the events that those are made from.
func Select(wanted event.Selector) (event.Selector, Config) {
	stops := wanted(builtin.Begin.Name, event.Setting{})
	c := Config{Trees: stops.On, Threshold: stops.Threshold}
	operations := wanted(builtin.Operation.Name, event.Setting{})
	c.Operations, c.OperationThreshold = operations.On, operations.Threshold
	return func(name string, defaults event.Setting) event.Setting {
		setting := wanted(name, defaults)
		switch name {
		case builtin.Begin.Name, builtin.Sync.Name, builtin.Straggler.Name, builtin.End.Name:
			return event.Setting{On: c.Trees}
		case builtin.Operation.Name:
			return event.Setting{On: c.Trees || setting.On, Stack: setting.Stack}
		case builtin.Pause.Name, builtin.Block.Name, builtin.TaskQueue.Name, builtin.TaskRun.Name:
			return setting
		}
		setting.On = setting.On && !builtin.Is(name)
		return setting
	}, c
}
