package cli

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"slices"

	"github.com/spf13/cobra"

	"github.com/strake-k8s/strake/internal/app/overwrite"
	"github.com/strake-k8s/strake/internal/cluster"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/remote"
	"github.com/strake-k8s/strake/internal/state/atomicfile"
)

// requestFlags adds the flags that plan and apply share, and returns a way to read them.
func requestFlags(command *cobra.Command) func() cluster.Request {
	until := &choice{value: string(engine.Addons)}
	for _, layer := range engine.Layers() {
		until.allowed = append(until.allowed, string(layer))
	}
	command.Flags().Var(until, "until", "the last layer to work on; infrastructure contacts no machine")
	replace := command.Flags().StringSlice("replace", nil, "replace this `node` although it fits the file")
	whole := command.Flags().String("replace-cluster", "", "allow a plan that replaces the whole cluster of this `name`")
	return func() cluster.Request {
		return cluster.Request{Until: engine.Layer(until.value), Replace: *replace, ReplaceCluster: *whole}
	}
}

func (inv *invocation) planCommand() *cobra.Command {
	command := &cobra.Command{Use: "plan", Short: "Show what would change, and why", Args: cobra.NoArgs}
	format, request := outputFlag(command, "text", "json", "markdown"), requestFlags(command)
	out := command.Flags().String("out", "", "save the plan in this `file`, for apply")
	detailed := command.Flags().Bool("detailed-exitcode", false, "exit with 2 if changes are pending")
	command.PreRun = func(*cobra.Command, []string) {
		// A soft limit keeps the heap of a very large cluster from doubling. Apply holds more than this and would spend
		// half its time collecting, so the limit is set only when plan is the whole process.
		if inv.in != nil && os.Getenv("GOMEMLIMIT") == "" {
			debug.SetMemoryLimit(400 << 20)
		}
	}
	command.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := inv.checkOutput(*out, overwrite.Plan); err != nil {
			return err
		}
		plan, err := inv.app().Plan(cmd.Context(), request())
		if err != nil {
			return err
		}
		if *out != "" {
			if err := save(plan, request(), *out); err != nil {
				return fmt.Errorf("save the plan in %s: %w", *out, err)
			}
		}
		switch format.value {
		case "json":
			err = inv.print(toJSON(plan))
		case "markdown":
			inv.out.Markdown(plan.Plan, planNotes(plan))
		default:
			inv.ShowPlan(plan)
		}
		if err == nil && *detailed && !plan.Empty() {
			return errPending
		}
		return err
	}
	return command
}

func save(plan *cluster.Plan, request cluster.Request, path string) error {
	saved, err := plan.Save(request)
	if err != nil {
		return err
	}
	data, err := toJSON(saved)
	if err != nil {
		return err
	}
	return atomicfile.Write(path, data, 0o600)
}

func (inv *invocation) applyCommand() *cobra.Command {
	command := &cobra.Command{Use: "apply [PLAN]", Short: "Make the cluster match the file", Args: cobra.MaximumNArgs(1)}
	inv.yesFlag(command)
	request := requestFlags(command)
	command.RunE = func(cmd *cobra.Command, args []string) error {
		var err error
		if len(args) == 1 {
			err = inv.applySaved(cmd, args[0])
		} else {
			err = inv.app().Apply(cmd.Context(), request())
		}
		if err == nil && inv.made != "" && inv.events == nil && request().Until == engine.Addons {
			inv.showNextCommand()
		}
		return err
	}
	return command
}

func (inv *invocation) showNextCommand() {
	next := "strake kubeconfig --merge"
	if inv.file != defaultFile {
		next += " -f " + remote.Quote(inv.file)
	}
	inv.out.Linef("%s is ready. To use it with kubectl:\n  %s", inv.made, next)
}

func (inv *invocation) applySaved(cmd *cobra.Command, path string) error {
	if slices.ContainsFunc([]string{"until", "replace", "replace-cluster"}, cmd.Flags().Changed) {
		return errors.New("a saved plan has its own --until, --replace and --replace-cluster: give them to `strake plan`")
	}
	saved, err := cluster.ReadSavedPlan(path)
	if err != nil {
		return err
	}
	if !cmd.Flags().Changed("file") {
		inv.file = saved.File
	}
	return inv.app().ApplySaved(cmd.Context(), saved)
}

func (inv *invocation) destroyCommand() *cobra.Command {
	command := &cobra.Command{Use: "destroy", Short: "Remove what Strake made", Args: cobra.NoArgs}
	inv.yesFlag(command)
	command.RunE = func(cmd *cobra.Command, _ []string) error {
		kept, err := inv.app().Destroy(cmd.Context())
		for _, thing := range kept {
			if inv.events != nil {
				inv.events.write(event{Type: "kept", Message: thing})
			} else {
				inv.out.Wrapf(2, "Kept: %s", thing)
			}
		}
		return err
	}
	return command
}
