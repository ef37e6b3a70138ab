package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/strake-k8s/strake/internal/engine"
)

// aside runs show with the live progress lines cleared.
func (inv *invocation) aside(show func()) {
	if running := inv.applying.Load(); running != nil {
		running.display.Aside(show)
		return
	}
	show()
}

// handleInterrupts lets running steps finish at the first signal, and exits at the second, which is as safe as a kill.
func (inv *invocation) handleInterrupts(cancel context.CancelCauseFunc) {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	<-signals
	// A passphrase prompt cannot be cancelled, so during one the first signal exits.
	if inv.unechoed.Load() == nil {
		if running := inv.applying.Load(); running != nil {
			close(running.stop)
			go inv.aside(func() { inv.err.Warning("letting the running steps finish. Interrupt again to exit at once") })
		} else {
			cancel(engine.ErrInterrupted)
		}
		<-signals
	}
	if before := inv.unechoed.Load(); before != nil {
		_ = term.Restore(int(inv.in.Fd()), before)
		inv.err.Linef("")
	}
	if err := inv.saveTrace(); err != nil {
		inv.fail(err)
	}
	inv.err.Error("interrupted")
	os.Exit(1)
}

func (inv *invocation) interactive() bool {
	return inv.in != nil && term.IsTerminal(int(inv.in.Fd())) && term.IsTerminal(int(os.Stderr.Fd()))
}

func (inv *invocation) yesFlag(command *cobra.Command) {
	command.Flags().BoolVarP(&inv.yes, "yes", "y", false, "go ahead without asking")
}

// ask returns nil if the user agrees, by flag or at the prompt.
func (inv *invocation) ask(ctx context.Context, question string) error {
	if inv.yes {
		return nil
	}
	if !inv.interactive() {
		return errors.New("nothing was changed: there is no terminal to ask on, so give --yes")
	}
	fmt.Fprintf(inv.err, "\n%s [y/N] ", question)
	answer := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(inv.in).ReadString('\n')
		answer <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case word := <-answer:
		if word == "y" || word == "yes" {
			return nil
		}
	case <-ctx.Done():
		inv.err.Linef("")
	}
	return errors.New("nothing was changed")
}

func (inv *invocation) askPassphrase(keyFile string) (passphrase []byte, err error) {
	inv.aside(func() {
		before, _ := term.GetState(int(inv.in.Fd()))
		inv.unechoed.Store(before)
		defer inv.unechoed.Store(nil)
		if inv.askedFor == keyFile {
			inv.err.Linef("Wrong passphrase.")
		}
		inv.askedFor = keyFile
		fmt.Fprintf(inv.err, "Passphrase for %s: ", keyFile)
		passphrase, err = term.ReadPassword(int(inv.in.Fd()))
		inv.err.Linef("")
	})
	return passphrase, err
}
