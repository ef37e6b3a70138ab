package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/strake-k8s/strake/internal/cli/view"
	"github.com/strake-k8s/strake/internal/cluster"
	"github.com/strake-k8s/strake/internal/state"
)

func (inv *invocation) stateCommand() *cobra.Command {
	show := &cobra.Command{Use: "show", Short: "Print the state as JSON, without its secrets", Args: cobra.NoArgs}
	show.RunE = func(cmd *cobra.Command, _ []string) error {
		snapshot, err := inv.app().State(cmd.Context())
		if err != nil {
			return err
		}
		return inv.print(toJSON(snapshot))
	}

	unlock := &cobra.Command{Use: "unlock", Short: "Free the lock of a holder that is gone", Args: cobra.NoArgs}
	inv.yesFlag(unlock)
	unlock.RunE = func(cmd *cobra.Command, _ []string) error { return inv.unlock(cmd.Context()) }

	move := &cobra.Command{
		Use: "mv OLD NEW", Short: "Follow a pool that was renamed in the file, so that nothing is replaced", Args: cobra.ExactArgs(2),
	}
	move.RunE = func(cmd *cobra.Command, args []string) error {
		from, to := strings.TrimPrefix(args[0], "pool/"), strings.TrimPrefix(args[1], "pool/")
		if err := inv.app().MovePool(cmd.Context(), from, to); err != nil {
			return err
		}
		inv.out.Linef("The nodes of %s are now in %s, and keep their names.", from, to)
		return nil
	}

	recovery := &cobra.Command{Use: "recover", Short: "Rebuild lost state from tags and hosts", Args: cobra.NoArgs}
	inv.yesFlag(recovery)
	recovery.RunE = func(cmd *cobra.Command, _ []string) error {
		location, err := inv.app().RecoverState(cmd.Context(), inv.confirmRecovery)
		if err == nil {
			inv.out.Linef("Saved the state in %s.", location)
		}
		return err
	}
	return parent("state", "Show, unlock, recover or adjust the state", show, unlock, move, recovery)
}

func (inv *invocation) unlock(ctx context.Context) error {
	name, err := inv.app().Unlock(ctx, func(holder *state.Holder) error {
		inv.err.Warning(view.OneLine("the lease of " + holder.String() + " is still running. If that run is alive, this stops it"))
		return inv.ask(ctx, "Break the lock?")
	})
	if err == nil {
		inv.out.Linef("%s is not locked.", name)
	}
	return err
}

func (inv *invocation) confirmRecovery(ctx context.Context, name string, recovery cluster.Recovery) error {
	question := "Take the cluster " + name + " as yours, and save the state?"
	if len(recovery.Machines) > 0 {
		question = "Trust these host keys, and save the state?"
		if err := inv.showFound(recovery.Machines); err != nil {
			return err
		}
	}
	if recovery.Objects != "" {
		inv.out.Linef("%s takes over %s.", name, view.OneLine(recovery.Objects))
	}
	for _, volume := range recovery.Volumes {
		inv.out.Linef("%s takes over %s, with its data.", name, view.OneLine(volume))
	}
	return inv.ask(ctx, question)
}

func (inv *invocation) showFound(found []cluster.Found) error {
	rows := [][]string{{"NODE", "ADDRESS", "HOST KEY"}}
	for _, machine := range found {
		if machine.Fingerprint == "" {
			machine.Fingerprint = "unknown, since it is stopped: start it with `strake apply --until infrastructure` and no `stopped`, and recover again"
		}
		rows = append(rows, []string{machine.Node, machine.Address, machine.Fingerprint})
	}
	return inv.out.Table(rows)
}
