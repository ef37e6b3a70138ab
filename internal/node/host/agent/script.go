package agent

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/strake-k8s/strake/internal/node/system"
)

// ProxyFile holds the proxy's variables, for the scripts of services.
const ProxyFile = Dir + "/proxy.env"

// script is bash to run under -e. It gets none of the connection's streams and none of our locks, which a daemon that
// it starts would hold.
type script struct {
	text string
	// wrapper is a command that runs bash.
	wrapper []string
	env     []string
	stdout  io.Writer
	stderr  *os.File
}

func (s script) run(ctx context.Context) error {
	// A pipe keeps the text out of the process list and off the disk.
	reader, writer, err := os.Pipe()
	if err != nil {
		return err
	}
	defer reader.Close()
	go func() {
		_, _ = writer.WriteString(s.text) // A script may end before it has been read.
		writer.Close()
	}()
	words := slices.Concat(s.wrapper, []string{"bash", "-e", "/dev/fd/3"})
	cmd := system.Command(ctx, words[0], words[1:]...)
	cmd.ExtraFiles, cmd.Env, cmd.Stdout = []*os.File{reader}, append(os.Environ(), s.env...), s.stdout
	if s.stderr != nil {
		cmd.Stderr = s.stderr
	}
	endWithUs(cmd)
	return cmd.Run()
}

func runScript(ctx context.Context, text string) error {
	if text == "" {
		return nil
	}
	return logged("the script", func(log *os.File) error { return script{text: text, env: proxyEnvironment(), stderr: log}.run(ctx) })
}

func runCheck(ctx context.Context, text string, log *os.File) error {
	if text == "" {
		return nil
	}
	return script{text: text, wrapper: []string{"timeout", "--kill-after=2", "30"}, env: proxyEnvironment(), stderr: log}.run(ctx)
}

// proxyEnvironment reads lines of NAME="VALUE", in which a backslash escapes the next character.
func proxyEnvironment() (variables []string) {
	unescape := strings.NewReplacer(`\\`, `\`, `\"`, `"`, `\$`, "$", "\\`", "`")
	for line := range strings.Lines(text(ProxyFile)) {
		if name, value, ok := strings.Cut(line, `="`); ok {
			variables = append(variables, name+"="+unescape.Replace(strings.TrimSuffix(value, "\"\n")))
		}
	}
	return variables
}

// capture returns what work writes to a file that has no name. Unlike a pipe, a file may outlive this process.
func capture(work func(log *os.File) error) (string, error) {
	log, err := os.CreateTemp(runDir, "script.")
	if err != nil {
		return "", err
	}
	defer log.Close()
	if err := os.Remove(log.Name()); err != nil {
		return "", err
	}
	err = work(log)
	const most = 64 << 10
	size, _ := log.Seek(0, io.SeekCurrent)
	end, _ := io.ReadAll(io.NewSectionReader(log, max(0, size-most), most))
	return string(end), err
}

// logged adds the end of a script's log to its failure.
func logged(what string, work func(log *os.File) error) error {
	log, err := capture(work)
	if status := system.ExitStatus(err); status > 0 {
		return fmt.Errorf("%s failed with status %d%s", what, status, system.Tail(log))
	}
	if err != nil {
		return fmt.Errorf("%s failed: %w%s", what, err, system.Tail(log))
	}
	return nil
}

// retry calls attempt until it succeeds or the time is up, and returns its last error.
func retry(ctx context.Context, limit, interval time.Duration, attempt func() error) error {
	for end := time.Now().Add(limit); ; {
		if err := attempt(); err == nil || time.Now().After(end) || system.Sleep(ctx, interval) != nil {
			return err
		}
	}
}
