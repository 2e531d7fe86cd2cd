package main

import (
	"context"
	"fmt"

	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"github.com/fermata-go/fermata/safepoint"
)

// stepsPerPoll is about 10 µs of the interpreter's work.
const stepsPerPoll = 1000

// runScript runs a Starlark program on w, and returns its global "result".
func runScript(w *safepoint.Worker, name string, source []byte, builtins starlark.StringDict) (string, error) {
	ctx := w.Context()
	// The interpreter calls OnMaxSteps between two instructions, which is all that a poll needs.
	thread := &starlark.Thread{Name: name, OnMaxSteps: func(thread *starlark.Thread) {
		w.Poll()
		if ctx.Err() != nil {
			thread.Cancel(context.Cause(ctx).Error())
		}
		thread.SetMaxExecutionSteps(thread.ExecutionSteps() + stepsPerPoll)
	}}
	thread.SetMaxExecutionSteps(stepsPerPoll)
	globals, err := starlark.ExecFileOptions(&syntax.FileOptions{While: true, Recursion: true}, thread, name, source, builtins)
	if err != nil {
		return "", err
	}
	if !globals.Has("result") {
		return "", fmt.Errorf("%s sets no result", name)
	}
	return globals["result"].String(), nil
}

// A legacyService is a client that takes no context, and answers when it pleases.
type legacyService struct{ called, answer chan struct{} }

func (s legacyService) lookUp(*starlark.Thread, *starlark.Builtin, starlark.Tuple, []starlark.Tuple) (starlark.Value, error) {
	close(s.called)
	<-s.answer
	return starlark.String("a late answer"), nil
}
