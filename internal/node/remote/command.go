// Package remote runs commands on machines over SSH, with one verified connection to each.
package remote

import (
	"context"
	"io"
	"strings"
	"time"
)

// DefaultTimeout bounds a command that sets none.
const DefaultTimeout = 10 * time.Minute

// Command is a bash script to run as root, under `set -euo pipefail`, with LC_ALL=C and a standard PATH. The script
// travels over stdin, so nothing in it shows in a process list, and one that arrives cut short is not run.
type Command struct {
	// Step names the work in errors: "install packages".
	Step string
	// Method is that of strake-node, if the script calls one.
	Method string
	Script string
	// Stdin is what the script reads. Nil is empty.
	Stdin io.Reader
	// Stdout takes the script's output. If it is nil, Run returns the output.
	Stdout  io.Writer
	Timeout time.Duration
}

// Runner runs commands on one machine. It is safe for concurrent use. An error names the host, the step and the
// cause, with the last lines of stderr and never with stdout, which may hold secrets.
type Runner interface {
	Run(ctx context.Context, command Command) ([]byte, error)
}

// Quote makes each of words one word of a shell command, whatever it holds.
func Quote(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	return strings.Join(quoted, " ")
}

// Call returns one line of a script: a command, as written, with its arguments as text.
func Call(command string, arguments ...string) string {
	return command + " " + Quote(arguments...) + "\n"
}
