package runtime

// WithDemand makes the monitor see so many other goroutines running and runnable,
// whatever the process does. A negative count stands for a Go that does not report them.
func WithDemand(running, runnable int) Option {
	return func(c *config) {
		c.readDemand = func() demand { return demand{max(running, 0), max(runnable, 0), running >= 0} }
	}
}

// DenyPipes makes slices end without a pass through the network poller, as on Windows.
func (rt *Runtime) DenyPipes() { rt.netpoller.inUse = maxPipes }

// Asleep reports whether the runtime has no timer and no file.
func (rt *Runtime) Asleep() bool {
	rt.mu.Lock()
	defer rt.unlock()
	rt.netpoller.mu.Lock()
	defer rt.netpoller.mu.Unlock()
	return !rt.monitor.running && len(rt.netpoller.idle) == 0
}

// ShrinkMaxOveruse makes it a tenth, so that a test of it can be short.
func (rt *Runtime) ShrinkMaxOveruse() { rt.maxOveruse /= 10 }
