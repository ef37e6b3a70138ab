package cli

import (
	"encoding/json"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/strake-k8s/strake/internal/cluster"
	"github.com/strake-k8s/strake/internal/engine"
)

// reportFormatVersion is the version of the JSON forms that this package defines.
const reportFormatVersion = 1

// event is one line of the JSON output of a command that runs a plan.
type event struct {
	FormatVersion int       `json:"formatVersion"`
	Time          time.Time `json:"time"`
	// Type is plan, started, note, done, failed, kept or end.
	Type    string         `json:"type"`
	Plan    *cluster.Plan  `json:"plan,omitempty"`
	Address engine.Address `json:"address,omitempty"`
	Action  engine.Action  `json:"action,omitempty"`
	Seconds float64        `json:"seconds,omitempty"`
	Message string         `json:"message,omitempty"`
	OK      *bool          `json:"ok,omitempty"`
}

// events writes them to stdout. It is an engine.Progress.
type events struct {
	inv *invocation
	mu  sync.Mutex
}

func (e *events) write(next event) {
	next.FormatVersion, next.Time, next.Message = reportFormatVersion, time.Now().UTC(), e.inv.redactor.Redact(next.Message)
	e.mu.Lock()
	defer e.mu.Unlock()
	_ = json.NewEncoder(e.inv.out).Encode(next) // The screen keeps the error.
}

func (e *events) Began(step *engine.Step) {
	e.write(event{Type: "started", Address: step.Address, Action: step.Action})
}

func (e *events) Noted(step *engine.Step, note string) {
	e.write(event{Type: "note", Address: step.Address, Action: step.Action, Message: note})
}

func (e *events) Ended(step *engine.Step, err error) {
	ended := event{Type: "done", Address: step.Address, Action: step.Action, Seconds: step.Took().Round(time.Millisecond).Seconds()}
	if err != nil {
		ended.Type, ended.Message = "failed", err.Error()
	}
	e.write(ended)
}

// offerEvents gives -o json to each command that runs a plan.
func (inv *invocation) offerEvents(root *cobra.Command) {
	for _, path := range []string{"apply", "destroy", "reboot", "restore", "certs renew", "secrets rotate", "etcd defrag"} {
		command, _, _ := root.Find(strings.Fields(path))
		format, run := outputFlag(command, "text", "json"), command.RunE
		command.RunE = func(cmd *cobra.Command, args []string) error {
			if format.value != "json" {
				return run(cmd, args)
			}
			inv.events = &events{inv: inv}
			err := run(cmd, args)
			inv.events.write(event{Type: "end", OK: new(err == nil), Message: errorText(err)})
			return err
		}
	}
}

// errorText is empty for no error, and for one that has been reported in another way.
func errorText(err error) string {
	if err == nil || errors.Is(err, errReported) {
		return ""
	}
	return err.Error()
}
