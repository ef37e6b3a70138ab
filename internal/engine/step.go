package engine

import (
	"context"
	"fmt"
	"time"
)

// Step is one Act of a plan, as the Act itself and the display see it.
type Step struct {
	Address Address
	// Action is Delete for the Down half of a replacement, and Create for its Up half.
	Action Action
	// Token is the idempotency token of a create in the infrastructure layer. It is in the synced journal before the
	// Act starts, and stays the same, from run to run, until the create succeeds or its object is seen.
	Token string
	// Began and Ended are set as the step runs.
	Began, Ended time.Time

	note func(string)
	stop <-chan struct{}
}

// Notef tells the user what the step is doing or waiting for. It may be called on a nil Step.
func (s *Step) Notef(format string, args ...any) {
	if s != nil && s.note != nil {
		s.note(fmt.Sprintf(format, args...))
	}
}

// Note is Notef for plain text.
func (s *Step) Note(text string) { s.Notef("%s", text) }

// Waiting returns a context for a wait that changes nothing. It also ends when the apply is asked to stop.
func (s *Step) Waiting(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		select {
		case <-s.stop:
			cancel(ErrInterrupted)
		case <-ctx.Done():
		}
	}()
	return ctx, func() { cancel(nil) }
}

// Aside returns a step for work outside a plan, whose notes go to note.
func Aside(note func(string)) *Step { return &Step{note: note} }

// Took returns how long the step ran.
func (s *Step) Took() time.Duration { return s.Ended.Sub(s.Began) }

// Failure is a step's error.
type Failure struct {
	Step *Step
	Err  error
}

func (f *Failure) Error() string {
	return fmt.Sprintf("%s %s: %v", f.Step.Action, f.Step.Address, f.Err)
}

func (f *Failure) Unwrap() error { return f.Err }
