package analysis

import (
	"regexp"
	"slices"
	"strings"

	"github.com/fermata-go/fermata/internal/analysis/timeline"
	"github.com/fermata-go/fermata/internal/sys/stack"
)

// This file finds the requests of a plain Go trace that are no tasks, by the stacks of HTTP and gRPC servers.

// A handler is the function that serves a request, as far as one stack shows.
type handler struct {
	name  string // "" if the stack is in no request
	depth int    // how many calls lead from the server to it; middleware has fewer
}

// servers are the functions under which a request is served.
var servers = []string{"net/http.serverHandler.ServeHTTP", "net/http.(*http2serverConn).runHandler", "google.golang.org/grpc.(*Server).handleStream"}

var (
	// grpcMethod matches what protoc generates for a method of a service.
	grpcMethod = regexp.MustCompile(`\._(\w+?)_(\w+)_Handler$`)
	// returnedClosure matches a closure that another made, which is how handlers are wrapped.
	returnedClosure = regexp.MustCompile(`\.func\d+\.\d+$`)
)

// passesRequest reports whether a frame may hand a request to the next handler. Gin's Context does that in Next.
func passesRequest(f stack.Frame) bool {
	return strings.HasSuffix(f.Function, ".ServeHTTP") || strings.HasSuffix(f.Function, ".(*Context).Next") || slices.Contains(servers, f.Function)
}

func findHandler(s *timeline.Stack) handler {
	server := slices.IndexFunc(s.Frames, func(f stack.Frame) bool { return slices.Contains(servers, f.Function) })
	if server < 0 {
		return handler{}
	}
	for i, f := range slices.Backward(s.Frames[:server]) {
		if match := grpcMethod.FindStringSubmatch(f.Function); match != nil {
			return handler{match[1] + "/" + match[2], len(s.Frames) - i}
		}
	}
	passed := slices.IndexFunc(s.Frames, passesRequest)
	// The handler is the outermost function of the program's from there on. That may be a ServeHTTP method itself.
	named, _ := slices.BinarySearch(s.Named, passed+1)
	at, wrappers := max(passed-1, 0), 0
	if named > 0 && s.Own {
		at = s.Named[named-1]
		for slices.Contains(s.Named, at-1) && returnedClosure.MatchString(s.Frames[at].Function) {
			at, wrappers = at-1, wrappers+1
		}
	} else if stack.Standard(s.Frames[at].Function) && !stack.Standard(s.Frames[passed].Function) {
		at = passed
	}
	return handler{stack.ShortName(s.Frames[at].Function), len(s.Frames) - passed + wrappers}
}

func (p *plainTrace) handlerAt(s *timeline.Stack) handler {
	h, known := p.handlers[s]
	if !known {
		h = findHandler(s)
		p.handlers[s] = h
	}
	return h
}

// fewFrames is under the 128 from which Go leaves out a stack's outer frames, by room for those that it generates.
const fewFrames = 100

// findHandlers finds the times in which a goroutine's stacks were all in a handler. A call that is neither
// interrupted nor waits leaves no stack, and is not seen. One that began before the trace has no known length.
func (p *plainTrace) findHandlers(t *timeline.Timeline) {
	if !t.HasStack(func(s *timeline.Stack) bool { return p.handlerAt(s).name != "" }) {
		return
	}
	tasks := map[timeline.GoID]windows{} // those of one goroutine follow each other
	for _, task := range t.Tasks {
		if task.ID != 0 && task.ID == task.Root {
			tasks[task.Goroutine] = append(tasks[task.Goroutine], task.Interval)
		}
	}
	for _, g := range t.Goroutines {
		var serving handler
		var start int64
		sawStart := g.Created > t.Start
		for i := range g.Segments {
			s := &g.Segments[i]
			at := t.Stack(s.Stack)
			switch h := p.handlerAt(at); {
			case h.name != "" && s.State != timeline.Gone:
				if serving.name == "" {
					start = s.Start
				}
				if h.depth > serving.depth {
					serving = h
				}
			case len(at.Frames) > 0 && len(at.Frames) < fewFrames || s.State == timeline.Gone:
				end := s.Start
				if s.State == timeline.Running {
					end = t.EndOf(g, i)
				}
				if serving.name != "" && sawStart && !tasks[g.ID].overlap(start, end) {
					p.offer(spanSubject, serving.name, timeline.Interval{Start: start, End: end}, g.ID, g.ID)
				}
				serving, sawStart = handler{}, true
			}
		}
	}
}
