package sandboxtest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/strake-k8s/strake/internal/sandbox"
	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/wait"
)

// Interruptions says what Interrupt works on.
type Interruptions struct {
	// Setup adds the simulators to a new fixture, and writes its cluster.yaml.
	Setup func(*testing.T, *Fixture)
	// Flags go to plan and apply, such as "--until infrastructure".
	Flags string
	// Lag is how long listings lag in half of the cases. The provider's ListingLag must be no shorter.
	Lag time.Duration
	// Stride has each way of interrupting tried at every so many calls, and each way at other ones: with 4, every call
	// is interrupted once. Under the build tag long it is 1.
	Stride int
}

// way is one way of interrupting a call that the cloud has carried out.
type way struct {
	name       string
	kill, lags bool
}

// Interrupt loses the reply to each mutating call of a create and of a destroy, and kills strake at each. After one
// more run the cloud must hold just what it does when nothing goes wrong, and the plan must be empty.
func Interrupt(t *testing.T, in Interruptions) {
	t.Helper()
	clean := in.newFixture(t)
	creates := len(clean.Strake(0, "apply --yes "+in.Flags).Calls.Mutating())
	made := clean.Holdings()
	destroys := len(clean.Strake(0, "destroy --yes").Calls.Mutating())
	left := clean.Holdings()
	if creates == 0 || destroys == 0 || len(made) <= len(left) {
		t.Fatalf("nothing to interrupt: %d calls made %q, and %d left %q", creates, made, destroys, left)
	}
	t.Logf("a create makes %d mutating calls, and a destroy %d", creates, destroys)

	stride := max(in.Stride, 1)
	if everyCall {
		stride = 1
	}
	ways := []way{{"kill-lagging", true, true}, {"lose", false, false}, {"kill", true, false}, {"lose-lagging", false, true}}
	for i, way := range ways {
		for n := 1 + i*max(stride/len(ways), 1)%stride; n <= max(creates, destroys); n += stride {
			t.Run(fmt.Sprintf("%s/%d", way.name, n), func(t *testing.T) {
				t.Parallel()
				w := in.newFixture(t)
				if way.lags {
					w.SetListingLag(in.Lag)
				}
				// The shorter of the two begins again, so that no run is spent without an interruption.
				w.interrupt(way, 1+(n-1)%creates, "apply --yes "+in.Flags, made)
				w.Strake(0, "plan --detailed-exitcode "+in.Flags)
				w.interrupt(way, 1+(n-1)%destroys, "destroy --yes", left)
			})
		}
	}
}

func (in Interruptions) newFixture(t *testing.T) *Fixture {
	t.Helper()
	w := Start(t, sandbox.Options{})
	in.Setup(t, w)
	return w
}

// KillAt runs strake, and kills it once the cloud has carried out its nth mutating call.
func (w *Fixture) KillAt(n int, args string) Result {
	w.t.Helper()
	return w.loseAt(n, args, true)
}

func (w *Fixture) loseAt(n int, args string, kills bool) Result {
	w.t.Helper()
	ctx, kill := context.WithCancel(w.t.Context())
	defer kill()
	ended := make(chan struct{})
	fault := sandbox.Fault{Kind: sandbox.Lose, Mutating: true, Nth: n}
	if kills {
		fault.Then = func(sandbox.Call) {
			kill()
			<-ended
		}
	}
	w.Inject(fault)
	result := w.Run(ctx, args)
	close(ended)
	w.ClearFaults()
	testenv.Must(w.t, wait.Until(w.t.Context(), time.Minute, time.Millisecond, func(context.Context) error {
		if !w.Idle() {
			return errors.New("the sandbox is still answering")
		}
		return nil
	}))
	return result
}

// interrupt runs a command with its nth mutating call interrupted, and again unless it got over that.
func (w *Fixture) interrupt(way way, n int, args string, want []string) {
	w.t.Helper()
	first := w.loseAt(n, args, way.kill)
	if calls := first.Calls.Mutating(); n <= len(calls) {
		w.t.Logf("strake %s, interrupted at %s, ended with %d:\n%s", args, calls[n-1].Action, first.Status, first.Stderr)
	} else if first.Status != 0 {
		w.t.Fatalf("strake %s failed before it was interrupted:\n%s", args, first.Stderr)
	}

	if first.Status != 0 {
		w.Strake(0, args)
	}
	if got := w.Holdings(); !slices.Equal(got, want) {
		w.t.Fatalf("after strake %s the cloud holds\n  %s\nand should hold\n  %s",
			args, strings.Join(got, "\n  "), strings.Join(want, "\n  "))
	}
}
