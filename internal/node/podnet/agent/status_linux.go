package agent

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/strake-k8s/strake/internal/node/system"
)

const (
	statusPath   = "/run/strake-pod-network/status.json"
	maxStatusAge = time.Minute
)

// status is the outcome of the agent's last round.
type status struct {
	// Uptime dates it, because the wall clock can be set.
	Uptime  time.Duration `json:"uptime"`
	Problem string        `json:"problem,omitempty"`
}

func uptime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // Every kernel has this clock.
	return time.Duration(now.Nano())
}

func writeStatus(problem string) error {
	text, err := json.Marshal(status{Uptime: uptime(), Problem: strings.ReplaceAll(problem, "\n", ": ")})
	if err != nil {
		return err
	}
	return system.WriteFile(statusPath, text, 0o644)
}

// check says what keeps the agent from setting up the pod network. It only reads the agent's last report.
func check() error {
	var last status
	text, err := os.ReadFile(statusPath)
	switch {
	case err != nil || json.Unmarshal(text, &last) != nil:
		return errors.New("its agent has not reported")
	case uptime()-last.Uptime > maxStatusAge:
		return errors.New("its agent has stopped reporting")
	case last.Problem != "":
		return fmt.Errorf("its agent cannot set it up: %s", last.Problem)
	}
	return nil
}
