package analysis

// MaxTimeline lets a test make a short timeline slide.
var MaxTimeline = &maxTimeline
