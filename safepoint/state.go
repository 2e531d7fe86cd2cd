package safepoint

import "strconv"

// A State is what a worker is doing, in the terms of Java's Thread.State.
type State uint8

// The states.
const (
	StateNew          State = iota // has never been inside
	StateRunnable                  // running
	StateBlocked                   // in Lock
	StateWaiting                   // outside, held, queued for a run slot, or in Blocking
	StateTimedWaiting              // in Sleep
	StateTerminated                // closed, or its Run has returned
)

var stateNames = [...]string{"new", "runnable", "blocked", "waiting", "timed_waiting", "terminated"}

func (s State) String() string {
	if int(s) < len(stateNames) {
		return stateNames[s]
	}
	return "State(" + strconv.Itoa(int(s)) + ")"
}

// A worker's word is one phase, in the top five bits, and any of the flags below. The top
// three bits are its State with the last bit flipped, so that running is zero.
const (
	running  = uint32(StateRunnable^1) << stateShift     // inside, and may touch guarded state
	waiting  = uint32(StateWaiting^1) << stateShift      // inside and safe: held, queued, yielding or in Blocking
	locking  = uint32(StateBlocked^1) << stateShift      // inside and safe, in Lock
	sleeping = uint32(StateTimedWaiting^1) << stateShift // inside and safe, in Sleep
	fresh    = uint32(StateNew^1)<<stateShift | outBit   // has never been inside
	outside  = waiting | outBit
	closed   = uint32(StateTerminated^1)<<stateShift | outBit // for good
	pooled   = closed | 1<<27                                 // between two Runs

	stateShift        = 29
	outBit     uint32 = 1 << 28
	stateMask  uint32 = 7 << stateShift
	phaseMask  uint32 = 31 << 27
)

// The flags that Poll ignores. Together they are less than pollStep.
const (
	permit    uint32 = 1 << iota // the worker may become running without its shard's lock
	wantGrace                    // a grace period waits for the worker
	exposed                      // a Run's worker is known outside that Run, so it is never reused
	uncached                     // a Run's worker is in no processor's cache

	pollStep = 1 << iota // what each Poll subtracts from the worker's countdown
)

// The requests, which Poll answers. A request bit, like a safe phase, exceeds any countdown.
// So one comparison of the countdown with the word tests for requests, misuse and the countdown's end.
const (
	wantStop  uint32 = 1 << (17 + iota) // an attempt waits for the worker
	wantVisit                           // a handshake has yet to finish with the worker
	wantCheck                           // the scheduler wants the worker to read the clock, or a sampler wants its stack

	pollMask = phaseMask | wantStop | wantVisit | wantCheck

	_ = wantStop - (maxBatch+1)*pollStep // does not compile if a countdown could reach a request bit
)

func isRunning(word uint32) bool { return word&phaseMask == running }
func isInside(word uint32) bool  { return word&outBit == 0 }
func isAlive(word uint32) bool   { return word&stateMask != closed&stateMask }

func stateOf(word uint32) State { return State(word>>stateShift ^ 1) }
