package remote

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/strake-k8s/strake/internal/engine/verbose"
	"github.com/strake-k8s/strake/internal/wait"
)

// marker, with the script's process group, is the first line from a script that arrived whole. What precedes it comes
// from the login shell or sudo.
const marker = "strake-script-begins-in-group-"

// loader reads the script's length, then the script, and leaves the rest of stdin to it. It passes through the login
// shell in single quotes, so it has no quote, backslash, exclamation mark or line break, which csh and fish would read.
const loader = `read -r n && IFS= read -r -N "$n" s && [ "${#s}" = "$n" ] || exit 1; echo ` + marker +
	`$PPID; cd /; umask 022; set -euo pipefail; eval "unset n s; $s"`

// stopGrace is how long a Run that is cut short waits for its script to end.
const stopGrace = 5 * time.Second

// commandLine has the machine enforce the deadline too, for a script that outlives its connection. timeout also gives
// the script a process group of its own.
func commandLine(user string, timeout time.Duration) string {
	line := fmt.Sprintf("/usr/bin/env LC_ALL=C PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "+
		"timeout -k 10 %d bash --norc -c '%s' strake", timeout/time.Second+2, loader)
	if user != "root" {
		return "sudo -n -H " + line
	}
	return line
}

// Run runs a command. A script that fails gives an ExitError, and a connection that breaks under it a LostError.
func (c *Conn) Run(ctx context.Context, command Command) ([]byte, error) {
	var result bytes.Buffer
	out := &output{to: command.Stdout, group: make(chan string, 1)}
	if command.Stdout == nil {
		out.to = &result
	}
	end := verbose.Call(ctx, c.target.Name, cmp.Or(command.Method, command.Step))
	status, err := c.run(ctx, command, out)
	end(outcome(status, err))
	begun, stderr := out.finish()
	if err == nil && status == 0 && begun {
		return result.Bytes(), nil
	}

	redact := c.dialer.options.Redactor.Redact
	step, stderr := redact(command.Step), lastLines(redact(stderr))
	if err == nil && begun {
		return result.Bytes(), &ExitError{Host: c.target.Name, Step: step, Status: status, Stderr: stderr}
	}
	if err == nil {
		err = c.notBegun(status, stderr)
	}
	text := fmt.Sprintf("%s: %s: %s%s", c.target.Name, step, redact(err.Error()), indent(stderr))
	return nil, &redactedError{text: text, err: err}
}

// outcome has nothing that the command printed.
func outcome(status int, err error) string {
	switch {
	case err != nil:
		return err.Error()
	case status != 0:
		return "exit status " + strconv.Itoa(status)
	}
	return "ok"
}

func (c *Conn) notBegun(status int, stderr string) error {
	user := c.target.User
	advice := fmt.Sprintf("add `%s ALL=(ALL) NOPASSWD: ALL` to sudoers, or set ssh.user to root", user)
	switch {
	// The second wording is that of sudo-rs, which Ubuntu 26.04 has.
	case user != "root" && (strings.Contains(stderr, "password is required") || strings.Contains(stderr, "authentication is required")):
		return fmt.Errorf("sudo wants a password from user %q: %s", user, advice)
	case user != "root" && strings.Contains(stderr, "sudo"):
		return fmt.Errorf("user %q cannot become root: install sudo and %s", user, advice)
	}
	return fmt.Errorf("user %q could not start bash (exit status %d): check ssh.user and that account's shell",
		user, status)
}

func (c *Conn) run(ctx context.Context, command Command, out *output) (int, error) {
	if strings.ContainsRune(command.Script, 0) {
		return 0, errors.New("the script holds a NUL byte, which bash cannot read")
	}
	s, err := c.session(ctx)
	if err != nil {
		return 0, err
	}
	defer s.release()
	stdin, err := s.StdinPipe()
	if err != nil {
		return 0, err
	}

	timeout := cmp.Or(command.Timeout, DefaultTimeout)
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, timeoutError(timeout))
	defer cancel()
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	out.abort = abort
	s.Stdout, s.Stderr = writerFunc(out.stdout), writerFunc(out.stderr)

	ended := make(chan error, 1)
	go func() {
		if err := s.Start(commandLine(c.target.User, timeout)); err != nil {
			ended <- err
			return
		}
		go feed(stdin, command, abort)
		ended <- s.Wait()
	}()
	select {
	case err := <-ended:
		if ctx.Err() != nil {
			return 0, context.Cause(ctx)
		}
		return s.status(ctx, err)
	case <-ctx.Done():
		// This comes before the channel closes, or the script would take what it has read for all of its input.
		c.stop(s.link, out.group, ended)
		return 0, context.Cause(ctx)
	}
}

// stop ends a script by a command of its own, since sshd's signal request reaches neither a root login nor sudo. If
// that fails, the machine's own deadline ends the script.
func (c *Conn) stop(current *link, group <-chan string, ended <-chan error) {
	ctx, cancel := context.WithTimeout(current.life, stopGrace)
	defer cancel()
	for {
		select {
		case <-ended:
			return
		case <-ctx.Done():
			return
		case id := <-group:
			go func() {
				// It takes no place in the queue for sessions, which may be full of scripts that wait to be stopped.
				_ = wait.Until(ctx, stopGrace, wait.Interval, func(context.Context) error {
					s, err := current.client.NewSession()
					if err != nil {
						return err
					}
					defer s.Close()
					s.Stdin = strings.NewReader(frame("kill -TERM -- -" + id))
					return wait.Final(s.Run(commandLine(c.target.User, stopGrace)))
				})
			}()
		}
	}
}

// frame puts a script in the form that the loader reads.
func frame(script string) string { return strconv.Itoa(len(script)+1) + "\n" + script + "\n" }

type timeoutError time.Duration

func (e timeoutError) Error() string { return "it did not end within " + time.Duration(e).String() }
func (timeoutError) Unwrap() error   { return context.DeadlineExceeded }

// feed sends the script and its input. A write fails where the script or the connection has ended, and the session's
// result tells of that.
func feed(stdin io.WriteCloser, command Command, abort func(error)) {
	if _, err := io.WriteString(stdin, frame(command.Script)); err != nil {
		return
	}
	if command.Stdin != nil {
		buffer := make([]byte, 128<<10)
		for {
			n, err := command.Stdin.Read(buffer)
			if _, err := stdin.Write(buffer[:n]); err != nil {
				return
			}
			if err == io.EOF {
				break
			}
			if err != nil {
				abort(fmt.Errorf("read its input: %w", err))
				return
			}
		}
	}
	stdin.Close()
}
