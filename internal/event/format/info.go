package format

import "time"

// Info says who wrote a recording, and what it covers.
type Info struct {
	ID         string `json:"id"` // of the recorder: its dumps and files share it
	Program    string `json:"program"`
	Host       string `json:"host"`
	PID        int    `json:"pid"`
	Go         string `json:"go"` // version, system and architecture
	Processors int    `json:"processors"`
	Clock      string `json:"clock"`
	Settings   string `json:"settings"`

	// Resource is the attributes of the service's OpenTelemetry resource, if the recorder was given them.
	Resource map[string]string `json:"resource,omitempty"`

	// Module is the path of the program's main module.
	Module string `json:"module,omitempty"`

	// GoTrace is "on" if the recorder ran Go's execution tracer. If it was asked to and could not, it is the reason.
	GoTrace string `json:"go_trace,omitempty"`

	// Thresholds has an entry for each built-in event that was on.
	Thresholds map[string]time.Duration `json:"thresholds_ns"`

	// Events that ended from From to To are covered.
	From time.Time `json:"from"`
	To   time.Time `json:"to"`

	// Streamed is set in the files of a stream, and not in dumps.
	Streamed bool `json:"streamed,omitempty"`

	// Evicted has an entry for each class of event whose oldest made room for newer
	// ones: "user", "task", "pause", "safepoint" or "span". The class is whole after that time.
	Evicted map[string]time.Time `json:"evicted,omitempty"`
}

// GoTraceOn is the GoTrace of a recorder that ran the tracer.
const GoTraceOn = "on"
