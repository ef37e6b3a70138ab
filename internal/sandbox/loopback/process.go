// Package loopback runs real servers as plain processes on loopback, for the sandbox and for tests.
package loopback

import (
	"fmt"
	"os"
	"os/exec"
)

// Process is a server that has been started.
type Process struct {
	command *exec.Cmd
	log     string
	ended   chan struct{}
}

// Start runs a command, and appends its output to the file log.
func Start(command *exec.Cmd, log string) (*Process, error) {
	output, err := os.OpenFile(log, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return nil, err
	}
	defer output.Close()
	command.Stdout, command.Stderr = output, output
	if err := command.Start(); err != nil {
		return nil, err
	}
	p := &Process{command: command, log: log, ended: make(chan struct{})}
	go func() {
		_ = command.Wait() // The log says why.
		close(p.ended)
	}()
	return p, nil
}

// Tail returns the end of the log.
func (p *Process) Tail() []byte {
	output, _ := os.ReadFile(p.log)
	return output[max(0, len(output)-2000):]
}

// Failure is nil while the process runs.
func (p *Process) Failure() error {
	select {
	case <-p.ended:
		return fmt.Errorf("%s ended:\n%s", p.command.Args[0], p.Tail())
	default:
		return nil
	}
}

// Kill ends the process at once and waits until it is gone.
func (p *Process) Kill() {
	_ = p.command.Process.Kill() // It may have ended already.
	<-p.ended
}
