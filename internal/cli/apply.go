package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"slices"

	"github.com/spf13/cobra"

	"github.com/strake-k8s/strake/internal/cluster"
	"github.com/strake-k8s/strake/internal/engine"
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

func (a *app) planCommand() *cobra.Command {
	command := &cobra.Command{Use: "plan", Short: "Show what would change, and why", Args: cobra.NoArgs}
	format, request := outputFlag(command, "text", "json"), requestFlags(command)
	out := command.Flags().String("out", "", "save the plan in this `file`, for apply")
	detailed := command.Flags().Bool("detailed-exitcode", false, "exit with 2 if changes are pending")
	command.PreRun = func(*cobra.Command, []string) {
		// Near this the collector runs more often, where it would let the heap of a very large cluster double. An apply
		// keeps too much for it, and would spend half its time collecting. So it is not set within another program.
		if a.in != nil && os.Getenv("GOMEMLIMIT") == "" {
			debug.SetMemoryLimit(400 << 20)
		}
	}
	command.RunE = a.reading(func(ctx context.Context, c *cluster.Cluster, _ []string) error {
		if err := a.checkOutput(*out, "plan", isPlan); err != nil {
			return err
		}
		if err := a.followFile(ctx, c); err != nil {
			return err
		}
		plan, err := a.plan(ctx, c, request())
		if err != nil {
			return err
		}
		if *out != "" {
			if err := save(plan, request(), *out); err != nil {
				return fmt.Errorf("save the plan in %s: %w", *out, err)
			}
		}
		if format.value == "json" {
			err = a.print(toJSON(plan))
		} else {
			a.show(plan)
		}
		if err == nil && *detailed && !plan.Empty() {
			return errPending
		}
		return err
	})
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

func (a *app) show(plan *cluster.Plan) {
	switch {
	case !plan.Waiting:
		a.out.Plan(plan.Plan)
	case plan.Empty():
		a.out.Linef("The machines of %s are stopped. Other edits to the file wait until they run again.", plan.Cluster)
	default:
		a.out.Plan(plan.Plan)
		a.out.Linef("With `stopped: true`, other edits to the file wait until the machines run again.")
	}
	a.warn(plan)
}

func (a *app) warn(plan *cluster.Plan) {
	for _, warning := range plan.Warnings {
		a.err.Warning(warning)
	}
}

func (a *app) applyCommand() *cobra.Command {
	command := &cobra.Command{Use: "apply [PLAN]", Short: "Make the cluster as the file says", Args: cobra.MaximumNArgs(1)}
	yes, request := yesFlag(command), requestFlags(command)
	command.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 1 {
			return a.applySaved(cmd, args[0], *yes)
		}
		return a.applyingFile(func(ctx context.Context, c *cluster.Cluster, _ []string) error {
			return a.converge(ctx, c, request(), *yes)
		})(cmd, args)
	}
	return command
}

// applyingFile is changing for apply, the one command that also changes how the state is stored.
func (a *app) applyingFile(do use) func(*cobra.Command, []string) error {
	return a.changing(func(ctx context.Context, c *cluster.Cluster, args []string) error {
		if err := a.followFile(ctx, c); err != nil {
			return err
		}
		if err := a.draft.CheckKey(); err != nil {
			return err
		}
		return do(ctx, c, args)
	})
}

const planning = "observe and plan"

func (a *app) plan(ctx context.Context, c *cluster.Cluster, request cluster.Request) (*cluster.Plan, error) {
	end := a.trace.Phase(planning)
	plan, err := c.Plan(ctx, request)
	end(err)
	if err == nil {
		plan.Warnings = append(plan.Warnings, c.PlanWarnings(a.now)...)
	}
	return plan, err
}

// converge plans and applies, and does so again after a plan that could only bring part of the cluster back.
func (a *app) converge(ctx context.Context, c *cluster.Cluster, request cluster.Request, yes bool) error {
	request.Patient = true
	const rounds = 3
	for range rounds {
		plan, err := a.plan(ctx, c, request)
		if err != nil {
			return err
		}
		err = a.carryOut(ctx, plan, yes, "Apply these changes?")
		if errors.Is(err, errReported) && len(request.Replace) > 0 {
			a.err.Linef("Leave out --replace for a node whose machine was created above, or it is replaced again.")
		}
		if err != nil || !plan.Partial {
			return err
		}
		a.err.Linef("\nPlanning the rest.")
		request, c.Storage, c.Warnings = plan.Rest(request), nil, nil
	}
	return errors.New("part of the cluster comes back and goes away again; `strake status` shows which")
}

func (a *app) applySaved(cmd *cobra.Command, path string, yes bool) error {
	if slices.ContainsFunc([]string{"until", "replace", "replace-cluster"}, cmd.Flags().Changed) {
		return errors.New("a saved plan has its own --until, --replace and --replace-cluster: give them to `strake plan`")
	}
	saved, err := cluster.ReadSavedPlan(path)
	if err != nil {
		return err
	}
	if !cmd.Flags().Changed("file") {
		a.file = saved.File
	}
	return a.applyingFile(func(ctx context.Context, c *cluster.Cluster, _ []string) error {
		plan, err := a.plan(ctx, c, saved.Request)
		if err != nil {
			return err
		}
		if err := saved.Check(plan); err != nil {
			return err
		}
		return a.carryOut(ctx, plan, yes, "Apply these changes?")
	})(cmd, nil)
}

// carryOut shows a plan, asks, and applies it.
func (a *app) carryOut(ctx context.Context, plan *cluster.Plan, yes bool, question string) error {
	a.show(plan)
	if err := plan.Allowed(); err != nil {
		return err
	}
	if plan.Empty() {
		return a.applyEmpty(ctx, plan)
	}
	// Nobody can agree to a plan that went into a file.
	if !yes && a.interactive() && !a.out.Terminal() {
		a.err.Plan(plan.Plan)
	}
	if err := a.confirm(ctx, yes, question); err != nil {
		return err
	}
	if err := a.draft.Save(); err != nil {
		return err
	}
	running := &applying{progress: a.err.Progress(plan.Steps(), a.redactor.Redact), stop: make(chan struct{})}
	a.applying.Store(running)
	end := a.trace.Phase("apply")
	progress := watchers{running.progress}
	if a.traceFile.Load() != nil {
		progress = watchers{a.trace, running.progress}
	}
	result, err := plan.Apply(ctx, progress, running.stop)
	end(err)
	if result != nil {
		a.trace.MarkCritical(result.CriticalPath)
	}
	a.applying.Store(nil)
	running.progress.Close(result)
	if err != nil {
		return err
	}
	if result.Err() == nil {
		return nil
	}
	for _, failure := range result.Failures {
		a.fail(failure)
	}
	a.err.Linef("\n%d steps done, %d failed, %d not run. The next run goes on from here.",
		result.Done, len(result.Failures), result.NotRun)
	return errReported
}

// applyEmpty brings the state up to date, for a plan with no step.
func (a *app) applyEmpty(ctx context.Context, plan *cluster.Plan) error {
	if err := a.draft.Save(); err != nil {
		return err
	}
	_, err := plan.Apply(ctx, nil, nil)
	return err
}

// destroyNothing ends a destroy that has found nothing. State that tells of a cluster may have the only keys to it, so
// deleting that takes a yes too.
func (a *app) destroyNothing(ctx context.Context, c *cluster.Cluster, plan *cluster.Plan, yes bool) error {
	a.out.Linef("Nothing of %s exists.", c.File.Name)
	a.warn(plan)
	if cluster.Exists(c.Store, c.File.Name) {
		if err := a.confirm(ctx, yes, "Delete its state?"); err != nil {
			return err
		}
	}
	return a.applyEmpty(ctx, plan)
}

func (a *app) destroyCommand() *cobra.Command {
	command := &cobra.Command{Use: "destroy", Short: "Remove what Strake made", Args: cobra.NoArgs}
	yes := yesFlag(command)
	command.RunE = a.changing(func(ctx context.Context, c *cluster.Cluster, _ []string) error {
		c.Warnings = slices.Concat(a.draft.Warnings(), a.renameWarnings(ctx, c))
		end := a.trace.Phase(planning)
		plan, kept, err := c.PlanDestroy(ctx)
		end(err)
		if err != nil {
			return err
		}
		if plan.Empty() {
			err = a.destroyNothing(ctx, c, plan, *yes)
			// Existing hosts are only worth a word if something was taken off them.
			if c.Provider.Adopts {
				kept = nil
			}
		} else {
			err = a.carryOut(ctx, plan, *yes, "Destroy "+c.File.Name+"?")
		}
		if err != nil {
			return err
		}
		for _, thing := range kept {
			a.out.Linef("Kept: %s", a.redactor.Redact(thing))
		}
		return nil
	})
	return command
}
