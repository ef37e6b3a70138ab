// Package cli holds the commands. It parses flags, prompts and prints; package app does the work.
package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/strake-k8s/strake/internal/app"
	"github.com/strake-k8s/strake/internal/cli/trace"
	"github.com/strake-k8s/strake/internal/cli/view"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/secret"
)

const defaultFile = "cluster.yaml"

// errPending is the exit status 2 of --detailed-exitcode.
var errPending = errors.New("changes are pending")

// errReported is a failure that the command has shown already.
var errReported = errors.New("reported")

// invocation is one run of the program. It is the app.UI of the operations that it calls.
type invocation struct {
	providers []provider.Definition
	file      string
	now       time.Time
	// files has every -f that was given, and file the last.
	files *recorded
	// yes is set by --yes.
	yes bool
	// verbose is set by --verbose.
	verbose bool
	// events is set where a command that runs a plan is given -o json.
	events *events
	// made is the cluster's name once a plan that makes it has begun.
	made string

	// in is nil where there is no input.
	in *os.File
	// stdout and stderr are what out and err write to.
	stdout, stderr io.Writer
	out, err       view.Screen
	redactor       secret.Redactor

	trace *trace.Trace
	// traceFile is set by --trace.
	traceFile atomic.Pointer[string]

	// applying is set while steps run.
	applying atomic.Pointer[runningApply]
	// askedFor is the key file whose passphrase was asked for last.
	askedFor string
	// unechoed holds the terminal's earlier state while a passphrase prompt has turned echo off.
	unechoed atomic.Pointer[term.State]
}

// Program runs commands within another program. Run leaves the process's arguments, streams and signals alone, and
// never prompts.
type Program struct {
	Providers []provider.Definition
	Out, Err  io.Writer
	// Now, if set, replaces the current time when checking whether a version is still supported.
	Now time.Time
}

// Run runs one command, and returns its exit status. Several may run at once.
func (p Program) Run(ctx context.Context, args ...string) int { return p.invocation().run(ctx, args) }

//go:generate go run ./gen -reference ../../docs/command-reference.md

// Commands returns the tree of commands, for the manual.
func (p Program) Commands() *cobra.Command { return p.invocation().root() }

func (p Program) invocation() *invocation {
	return &invocation{
		providers: p.Providers, now: cmp.Or(p.Now, time.Now()), stdout: p.Out, stderr: p.Err,
		out: view.NewScreen(p.Out), err: view.NewScreen(p.Err), trace: trace.New(),
	}
}

// Main runs the command in os.Args, and returns the exit status.
func Main(providers ...provider.Definition) int {
	return Program{Providers: providers}.Main()
}

// Main runs the program as the whole process, with its arguments, streams and signals.
func (p Program) Main() int {
	p.Out, p.Err = os.Stdout, os.Stderr
	inv := p.invocation()
	inv.in = os.Stdin
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	go inv.handleInterrupts(cancel)

	// With SIGPIPE handled, a closed pipe fails the write instead of killing the process in the middle of an apply.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	return inv.run(ctx, os.Args[1:])
}

func (inv *invocation) run(ctx context.Context, args []string) int {
	root := inv.root()
	// Given nil, cobra would read os.Args.
	root.SetArgs(append([]string{}, args...))
	err := root.ExecuteContext(ctx)
	if lost := inv.out.Err(); lost != nil && (err == nil || errors.Is(err, errPending)) {
		err = lost
	}
	switch {
	case err == nil:
		return 0
	case errors.Is(err, errPending):
		return 2
	}
	inv.report(err)
	return 1
}

// report shows why a command failed.
func (inv *invocation) report(err error) {
	if diagnostics, inFile := errors.AsType[config.Diagnostics](err); inFile {
		inv.err.Linef("%s", inv.redactor.Redact(strings.TrimRight(diagnostics.Error(), "\n")))
	} else {
		inv.failUnreported(err)
	}
}

// failUnreported prints the errors not yet shown, such as a failure to save the state after a failed step.
func (inv *invocation) failUnreported(err error) {
	if _, shown := errors.AsType[*app.StepsError](err); !shown && !errors.Is(err, errReported) {
		inv.fail(err)
	} else if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, part := range joined.Unwrap() {
			inv.failUnreported(part)
		}
	}
}

func (inv *invocation) fail(err error) { inv.err.Error(inv.redactor.Redact(err.Error())) }

func (inv *invocation) root() *cobra.Command {
	root := &cobra.Command{
		Use:           "strake",
		Short:         "Take one file to a running Kubernetes cluster, and keep it there",
		Version:       Version(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetOut(inv.out)
	root.SetErr(inv.err)
	root.PersistentFlags().StringVarP(&inv.file, "file", "f", defaultFile, "the cluster file")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"The file:", []*cobra.Command{inv.initCommand(), inv.importCommand(), inv.validateCommand(), inv.schemaCommand(), inv.renderCommand()}},
		{"Changing the cluster:", []*cobra.Command{
			inv.priced(inv.planCommand()), inv.priced(inv.traced(inv.applyCommand())), inv.priced(inv.traced(inv.destroyCommand())),
		}},
		{"Using the cluster:", []*cobra.Command{
			inv.statusCommand(), inv.verifyCommand(), inv.kubeconfigCommand(), inv.tokenCommand(), inv.sshCommand(), inv.inventoryCommand(),
			inv.loadCommand(), inv.listCommand(),
		}},
		{"Maintenance:", []*cobra.Command{
			inv.rebootCommand(), inv.backupCommand(), inv.restoreCommand(), inv.certsCommand(), inv.secretsCommand(), inv.etcdCommand(),
			inv.bundleCommand(), inv.stateCommand(),
		}},
		{"Finding a fault:", []*cobra.Command{inv.doctorCommand(), inv.logsCommand(), inv.supportCommand()}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, command := range group.commands {
			command.GroupID = group.title
			root.AddCommand(command)
		}
	}
	root.AddCommand(&cobra.Command{
		Use: "version", Short: "Print Strake's version", Args: cobra.NoArgs,
		Run: func(*cobra.Command, []string) {
			inv.out.Linef("strake %s %s/%s", Version(), runtime.GOOS, runtime.GOARCH)
		},
	})
	inv.offerEvents(root)
	root.InitDefaultCompletionCmd()
	refuseUnknownTopics(root)
	for _, command := range root.Commands() {
		checkArguments(command)
		inv.completeFlags(command)
	}
	inv.refuseRepeatedFlags(root)
	inv.verboseFlag(root)
	return root
}

// checkArguments makes a command and its subcommands reject wrong arguments and name the right ones. By default, cobra
// prints help and exits with 0 for an unknown subcommand.
func checkArguments(command *cobra.Command) {
	var names []string
	for _, child := range command.Commands() {
		checkArguments(child)
		names = append(names, child.Name())
	}
	if !command.Runnable() {
		command.Args = cobra.ArbitraryArgs
		command.RunE = func(*cobra.Command, []string) error {
			return fmt.Errorf("`%s` needs one of: %s", command.CommandPath(), strings.Join(names, ", "))
		}
	} else if check := command.Args; check != nil {
		command.Args = func(cmd *cobra.Command, args []string) error {
			if check(cmd, args) != nil {
				return fmt.Errorf("wrong arguments for `%s`; a cluster file is given with -f", cmd.UseLine())
			}
			return nil
		}
	}
}

// refuseUnknownTopics makes `help` fail for an unknown command, where cobra would exit with 0.
func refuseUnknownTopics(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	help, _, _ := root.Find([]string{"help"})
	help.PreRunE = func(_ *cobra.Command, args []string) error {
		_, _, err := root.Find(args)
		return err
	}
}

// parent returns a command that only groups subcommands.
func parent(use, short string, children ...*cobra.Command) *cobra.Command {
	command := &cobra.Command{Use: use, Short: short}
	command.AddCommand(children...)
	return command
}

// release is set by the linker for a package.
var release string

// Version returns the version set by the linker, or else the module's.
func Version() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

// choice is a flag that takes one of a few words.
type choice struct {
	value   string
	allowed []string
}

func (c *choice) String() string { return c.value }
func (c *choice) Type() string   { return strings.Join(c.allowed, "|") }

func (c *choice) Set(value string) error {
	if !slices.Contains(c.allowed, value) {
		return fmt.Errorf("use one of %s", strings.Join(c.allowed, ", "))
	}
	c.value = value
	return nil
}

// outputFlag adds -o, whose first format is the default.
func outputFlag(command *cobra.Command, formats ...string) *choice {
	format := &choice{value: formats[0], allowed: formats}
	command.Flags().VarP(format, "output", "o", "the format of the output")
	return format
}

func toJSON[T any](value T) ([]byte, error) {
	data, err := json.MarshalIndent(value, "", "  ")
	return append(data, '\n'), err
}

// print writes a result to stdout, unless making it failed.
func (inv *invocation) print(data []byte, err error) error {
	if err == nil {
		_, err = inv.out.Write(data)
	}
	return err
}
