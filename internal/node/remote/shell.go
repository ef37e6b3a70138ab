package remote

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"golang.org/x/term"
)

// Shell does what ssh does: it gives the words of command, joined with spaces, to the user's login shell, or with
// none starts that shell. It returns the exit status. The session has a pty if in is a terminal, unless a command's
// output goes elsewhere, since a pty would alter it.
func (c *Conn) Shell(ctx context.Context, command []string, in io.Reader, out, errOut io.Writer) (int, error) {
	status, err := c.shell(ctx, command, in, out, errOut)
	if err != nil {
		return 0, fmt.Errorf("%s: %w", c.target.Name, err)
	}
	return status, nil
}

func (c *Conn) shell(ctx context.Context, command []string, in io.Reader, out, errOut io.Writer) (int, error) {
	s, err := c.session(ctx)
	if err != nil {
		return 0, err
	}
	defer s.release()
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)

	keyboard, _ := in.(*os.File)
	screen, _ := out.(*os.File)
	if isTerminal(keyboard) && (len(command) == 0 || isTerminal(screen)) {
		restore, err := s.attach(ctx, int(keyboard.Fd()))
		if err != nil {
			return 0, fmt.Errorf("set up the terminal: %w", err)
		}
		defer restore()
	}
	// One lock serves both, which may be the same writer.
	both := &output{abort: abort, begun: true, to: out}
	defer both.finish()
	s.Stdout = writerFunc(both.stdout)
	s.Stderr = writerFunc(func(p []byte) {
		both.mu.Lock()
		defer both.mu.Unlock()
		if both.to != nil {
			_, _ = errOut.Write(p) // There is nowhere left to report it.
		}
	})
	stdin, err := s.StdinPipe()
	if err != nil {
		return 0, err
	}
	if len(command) == 0 {
		err = s.Shell()
	} else {
		err = s.Start(strings.Join(command, " "))
	}
	if err != nil {
		return s.status(ctx, err)
	}
	go func() {
		if in != nil {
			_, _ = io.Copy(stdin, in) // A command need not read all of its input.
		}
		stdin.Close()
	}()
	ended := make(chan error, 1)
	go func() { ended <- s.Wait() }()
	select {
	case err := <-ended:
		if ctx.Err() == nil {
			return s.status(ctx, err)
		}
	case <-ctx.Done():
	}
	return 0, context.Cause(ctx)
}

func isTerminal(file *os.File) bool { return file != nil && term.IsTerminal(int(file.Fd())) }

// attach gives the session a pty that follows the terminal's size until ctx ends, and makes the terminal raw.
func (s *session) attach(ctx context.Context, terminal int) (restore func(), err error) {
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	context.AfterFunc(ctx, func() { signal.Stop(resized) })
	width, height, err := term.GetSize(terminal)
	if err != nil {
		return nil, err
	}
	if err := s.RequestPty(cmp.Or(os.Getenv("TERM"), "xterm"), height, width, nil); err != nil {
		return nil, err
	}
	before, err := term.MakeRaw(terminal)
	if err != nil {
		return nil, err
	}
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-resized:
				if width, height, err := term.GetSize(terminal); err == nil {
					_ = s.WindowChange(height, width) // A broken session reports itself.
				}
			}
		}
	}()
	return func() { _ = term.Restore(terminal, before) }, nil
}
