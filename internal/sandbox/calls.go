package sandbox

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
)

// Call is one request to a simulator.
type Call struct {
	// Action has its service in front: "ec2:RunInstances", "upcloud:CreateServer".
	Action string
	// Mutates is set for an action that can change the cloud, whether or not this request did. Logging in does not.
	Mutates bool
}

// FaultKind is what goes wrong.
type FaultKind string

// The kinds of fault.
const (
	// Error refuses the call, which has no effect.
	Error FaultKind = "error"
	// Throttle refuses it as the cloud does a client that calls too often.
	Throttle FaultKind = "throttle"
	// Lose carries it out, and closes the connection without a reply.
	Lose FaultKind = "lose"
)

// Fault makes calls go wrong.
type Fault struct {
	Kind FaultKind `json:"kind"`
	// Action, with or without its service, and Mutating narrow the calls that count.
	Action   string `json:"action,omitempty"`
	Mutating bool   `json:"mutating,omitempty"`
	// Nth is the first of those to go wrong, counted from 1 and from when the fault is injected. Zero is 1.
	Nth int `json:"nth,omitempty"`
	// Times is how many go wrong. Zero is 1, and -1 is all.
	Times int `json:"times,omitempty"`

	// Status, Code and Message are those of an Error. The simulator has a server error for those that are left out.
	Status  int    `json:"status,omitempty"`
	Code    string `json:"code,omitempty"`
	Message string `json:"message,omitempty"`

	// Then, if set, runs after a call whose reply is lost, while the client still waits.
	Then func(Call) `json:"-"`
}

func (f Fault) check() error {
	switch {
	case f.Kind != Error && f.Kind != Throttle && f.Kind != Lose:
		return fmt.Errorf("the kind of a fault is error, throttle or lose, not %q", f.Kind)
	case f.Nth < 0 || f.Times < -1:
		return errors.New("nth counts from 1, and times is a count or -1 for all")
	case f.Kind != Error && (f.Status != 0 || f.Code != "" || f.Message != ""):
		return errors.New("status, code and message go with the kind error")
	case f.Status != 0 && (f.Status < 400 || f.Status > 599):
		return fmt.Errorf("the status of an error is from 400 to 599, not %d", f.Status)
	}
	return nil
}

type armed struct {
	Fault

	seen int
}

// triggers counts a call, and reports whether it is one to go wrong.
func (a *armed) triggers(call Call) bool {
	named := a.Action == "" || a.Action == call.Action || strings.HasSuffix(call.Action, ":"+a.Action)
	if !named || a.Mutating && !call.Mutates {
		return false
	}
	a.seen++
	past := a.seen - max(a.Nth, 1)
	return past >= 0 && (a.Times < 0 || past < max(a.Times, 1))
}

// Inject adds faults. Where several strike one call, the first wins.
func (s *Sandbox) Inject(faults ...Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, fault := range faults {
		s.faults = append(s.faults, &armed{Fault: fault})
	}
}

// Unmet returns the faults that have not struck, as one with a misspelt action never will.
func (s *Sandbox) Unmet() (unmet []Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, a := range s.faults {
		if a.seen < max(a.Nth, 1) {
			unmet = append(unmet, a.Fault)
		}
	}
	return unmet
}

// ClearFaults takes all faults away.
func (s *Sandbox) ClearFaults() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults = nil
}

// Serve records a call and answers it: with act, or with refuse, which writes an Error or a Throttle in the cloud's
// own form. A simulator passes every request through it, without holding a lock: to lose a reply it panics with
// http.ErrAbortHandler.
func (s *Sandbox) Serve(w http.ResponseWriter, call Call, act func(http.ResponseWriter), refuse func(http.ResponseWriter, Fault)) {
	fault := s.begin(call)
	defer s.end()
	switch fault.Kind {
	case Error, Throttle:
		refuse(w, fault)
	case Lose:
		act(httptest.NewRecorder())
		if fault.Then != nil {
			fault.Then(call)
		}
		panic(http.ErrAbortHandler)
	default:
		act(w)
	}
}

func (s *Sandbox) begin(call Call) (fault Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.active++
	s.calls = append(s.calls, call)
	for _, a := range s.faults {
		if a.triggers(call) && fault.Kind == "" {
			fault = a.Fault
		}
	}
	return fault
}

func (s *Sandbox) end() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.active--
}

// Idle reports whether no call is being answered.
func (s *Sandbox) Idle() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.active == 0
}

// Calls are in the order of their arrival.
type Calls []Call

// Calls returns those since ResetCalls.
func (s *Sandbox) Calls() Calls {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.calls)
}

// ResetCalls forgets the calls so far.
func (s *Sandbox) ResetCalls() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls = nil
}

// Mutating returns the calls that can change the cloud.
func (c Calls) Mutating() Calls {
	return slices.DeleteFunc(slices.Clone(c), func(call Call) bool { return !call.Mutates })
}

// Counts returns how many there are of each action.
func (c Calls) Counts() map[string]int {
	counts := map[string]int{}
	for _, call := range c {
		counts[call.Action]++
	}
	return counts
}
