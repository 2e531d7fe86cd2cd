package spans

import (
	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/event/catalog"
)

// Select turns what the user wants as spans into the events that those are made from.
func Select(wanted event.Selector) (event.Selector, Config) {
	stops := wanted(catalog.Begin.Name, event.Setting{})
	c := Config{Trees: stops.On, Threshold: stops.Threshold}
	operations := wanted(catalog.Operation.Name, event.Setting{})
	c.Operations, c.OperationThreshold = operations.On, operations.Threshold
	return func(name string, defaults event.Setting) event.Setting {
		setting := wanted(name, defaults)
		switch name {
		case catalog.Begin.Name, catalog.Sync.Name, catalog.Straggler.Name, catalog.End.Name:
			return event.Setting{On: c.Trees}
		case catalog.Operation.Name:
			return event.Setting{On: c.Trees || setting.On, Stack: setting.Stack}
		case catalog.Pause.Name, catalog.Block.Name, catalog.TaskQueue.Name, catalog.TaskRun.Name:
			return setting
		}
		setting.On = setting.On && !catalog.Is(name)
		return setting
	}, c
}
