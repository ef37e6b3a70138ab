// Package cli holds the commands. It parses flags, asks and shows, and decides nothing about a cluster.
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
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/strake-k8s/strake/internal/app/workspace"
	"github.com/strake-k8s/strake/internal/cli/trace"
	"github.com/strake-k8s/strake/internal/cli/view"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/secret"
)

// errPending is the exit status 2 of --detailed-exitcode.
var errPending = errors.New("changes are pending")

// errReported is a failure that the command has shown already.
var errReported = errors.New("reported")

// app is one run of the program.
type app struct {
	providers []provider.Definition
	file      string
	content   []byte
	now       time.Time
	// files has every -f that was given, and file the last.
	files *recorded

	// workspace and draft are set once a command has opened the state.
	workspace *workspace.Workspace
	draft     *workspace.Draft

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
	applying atomic.Pointer[applying]
	// askedFor is the key file whose passphrase was asked for last.
	askedFor string
	// unechoed is the terminal's state from before a passphrase prompt, during one.
	unechoed atomic.Pointer[term.State]
}

// Program runs commands within another program. Run leaves the process's arguments, streams and signals alone, and
// never prompts.
type Program struct {
	Providers []provider.Definition
	Out, Err  io.Writer
	// Content, if not nil, stands for that of the file which -f names, and which then need not exist.
	Content []byte
	// Now, if set, stands for the time in judging whether a version is still supported.
	Now time.Time
}

// Run runs one command, and returns its exit status. Several may run at once.
func (p Program) Run(ctx context.Context, args ...string) int { return p.app().run(ctx, args) }

//go:generate go run ./gen -reference ../../docs/command-reference.md

// Commands returns the tree of commands, for the manual.
func (p Program) Commands() *cobra.Command { return p.app().root() }

func (p Program) app() *app {
	return &app{
		providers: p.Providers, content: p.Content, now: cmp.Or(p.Now, time.Now()), stdout: p.Out, stderr: p.Err,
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
	a := p.app()
	a.in = os.Stdin
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	go a.handleInterrupts(cancel)

	// A closed pipe then fails a write, where it would end the process in the middle of an apply.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	return a.run(ctx, os.Args[1:])
}

func (a *app) run(ctx context.Context, args []string) int {
	root := a.root()
	// Given nil, cobra would read os.Args.
	root.SetArgs(append([]string{}, args...))
	err := root.ExecuteContext(ctx)
	if lost := a.out.Err(); lost != nil && (err == nil || errors.Is(err, errPending)) {
		err = lost
	}
	switch {
	case err == nil:
		return 0
	case errors.Is(err, errPending):
		return 2
	}
	a.report(err)
	return 1
}

// report shows why a command failed.
func (a *app) report(err error) {
	if diagnostics, inFile := errors.AsType[config.Diagnostics](err); inFile {
		a.err.Linef("%s", a.redactor.Redact(strings.TrimRight(diagnostics.Error(), "\n")))
	} else {
		a.failUnreported(err)
	}
}

// failUnreported shows what the command has not, such as that the state could not be saved after a failed step.
func (a *app) failUnreported(err error) {
	if !errors.Is(err, errReported) {
		a.fail(err)
	} else if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, part := range joined.Unwrap() {
			a.failUnreported(part)
		}
	}
}

func (a *app) fail(err error) { a.err.Error(a.redactor.Redact(err.Error())) }

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:           "strake",
		Short:         "Take one file to a running Kubernetes cluster, and keep it there",
		Version:       Version(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetOut(a.out)
	root.SetErr(a.err)
	root.PersistentFlags().StringVarP(&a.file, "file", "f", "cluster.yaml", "the cluster file")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"The file:", []*cobra.Command{a.initCommand(), a.importCommand(), a.validateCommand(), a.schemaCommand(), a.renderCommand()}},
		{"Changing the cluster:", []*cobra.Command{a.planCommand(), a.traced(a.applyCommand()), a.traced(a.destroyCommand())}},
		{"Using the cluster:", []*cobra.Command{
			a.statusCommand(), a.verifyCommand(), a.kubeconfigCommand(), a.tokenCommand(), a.sshCommand(), a.inventoryCommand(),
		}},
		{"Upkeep:", []*cobra.Command{
			a.backupCommand(), a.restoreCommand(), a.certsCommand(), a.bundleCommand(), a.stateCommand(), a.doctorCommand(),
		}},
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
			a.out.Linef("strake %s %s/%s", Version(), runtime.GOOS, runtime.GOARCH)
		},
	})
	root.InitDefaultCompletionCmd()
	refuseUnknownTopics(root)
	for _, command := range root.Commands() {
		checkArguments(command)
		a.completeFlags(command)
	}
	a.refuseRepeatedFlags(root)
	return root
}

// checkArguments has a command, and those below it, answer wrong arguments with the right ones. Left to cobra, one
// that only holds others would print its help for an unknown one, and exit with 0.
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

// refuseUnknownTopics fails `help` for a command that there is not, where cobra would exit with 0.
func refuseUnknownTopics(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	help, _, _ := root.Find([]string{"help"})
	help.PreRunE = func(_ *cobra.Command, args []string) error {
		_, _, err := root.Find(args)
		return err
	}
}

// parent returns a command that only holds others.
func parent(use, short string, children ...*cobra.Command) *cobra.Command {
	command := &cobra.Command{Use: use, Short: short}
	command.AddCommand(children...)
	return command
}

// release is set by the linker for a package.
var release string

// Version returns that of the package, or else that of the module.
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

var jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

// redactJSON works on each string by itself, since escapes would hide a secret.
func (a *app) redactJSON(data []byte) []byte {
	return jsonString.ReplaceAllFunc(data, func(literal []byte) []byte {
		var text string
		if json.Unmarshal(literal, &text) == nil {
			literal, _ = json.Marshal(a.redactor.Redact(text))
		}
		return literal
	})
}

// print writes a result to stdout, unless making it failed.
func (a *app) print(data []byte, err error) error {
	if err == nil {
		_, err = a.out.Write(data)
	}
	return err
}
