package cli

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/strake-k8s/strake/internal/app/workspace"
	"github.com/strake-k8s/strake/internal/cli/view"
	"github.com/strake-k8s/strake/internal/cluster"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/node/access"
	"github.com/strake-k8s/strake/internal/state"
)

func (a *app) stateCommand() *cobra.Command {
	show := &cobra.Command{Use: "show", Short: "Print the state as JSON, without its secrets", Args: cobra.NoArgs}
	show.RunE = a.reading(func(_ context.Context, c *cluster.Cluster, _ []string) error {
		snapshot := c.Store.Snapshot()
		secrets := snapshot.Tables[string(access.SecretsTable)]
		for key := range secrets {
			secrets[key] = json.RawMessage(`"[redacted]"`)
		}
		return a.print(toJSON(snapshot))
	})

	unlock := &cobra.Command{Use: "unlock", Short: "Free the lock of a holder that is gone", Args: cobra.NoArgs}
	force := yesFlag(unlock)
	unlock.RunE = func(cmd *cobra.Command, _ []string) error { return a.unlock(cmd.Context(), *force) }

	move := &cobra.Command{
		Use: "mv OLD NEW", Short: "Follow a pool that was renamed in the file, so that nothing is replaced", Args: cobra.ExactArgs(2),
	}
	move.RunE = a.changing(func(_ context.Context, c *cluster.Cluster, args []string) error {
		from, to := strings.TrimPrefix(args[0], "pool/"), strings.TrimPrefix(args[1], "pool/")
		if err := c.MovePool(from, to); err != nil {
			return err
		}
		a.out.Linef("The nodes of %s are now in %s, and keep their names.", from, to)
		return nil
	})

	recovery := &cobra.Command{Use: "recover", Short: "Rebuild lost state from tags and hosts", Args: cobra.NoArgs}
	yes := yesFlag(recovery)
	recovery.RunE = func(cmd *cobra.Command, _ []string) error {
		return a.locked(cmd, func(ctx context.Context, file *config.Cluster, held *workspace.Held) error {
			return a.recoverState(ctx, file, held, *yes)
		})
	}
	return parent("state", "Show, unlock, recover or adjust the state", show, unlock, move, recovery)
}

func (a *app) unlock(ctx context.Context, yes bool) error {
	file, w, err := a.open(ctx)
	if err != nil {
		return err
	}
	err = w.Unlock(ctx, func(holder *state.Holder) error {
		a.err.Warning(view.OneLine("the lease of " + holder.String() + " is still running. If that run is alive, this stops it"))
		return a.confirm(ctx, yes, "Take its lock away?")
	})
	if err == nil {
		a.out.Linef("%s is not locked.", file.Name)
	}
	return err
}

// recoverState works in memory, and saves once the user has accepted the host keys.
func (a *app) recoverState(ctx context.Context, file *config.Cluster, held *workspace.Held, yes bool) error {
	draft, err := held.Read(ctx)
	damaged := errors.Is(err, state.ErrDamaged)
	if damaged {
		draft = state.Memory()
	} else if err != nil {
		return err
	}
	var recovery cluster.Recovery
	err = a.withStore(ctx, file, draft, func(ctx context.Context, c *cluster.Cluster, _ []string) (err error) {
		recovery, err = c.Recover(ctx)
		return err
	}, nil)
	if err != nil {
		return err
	}
	question := "Take the cluster " + file.Name + " as yours, and save the state?"
	if len(recovery.Machines) > 0 {
		question = "Trust these host keys, and save the state?"
		if err := a.showFound(recovery.Machines); err != nil {
			return err
		}
	}
	if recovery.Objects != "" {
		a.out.Linef("%s takes over %s.", file.Name, view.OneLine(recovery.Objects))
	}
	for _, volume := range recovery.Volumes {
		a.out.Linef("%s takes over %s, with its data.", file.Name, view.OneLine(volume))
	}
	if err := a.confirm(ctx, yes, question); err != nil {
		return err
	}
	if damaged {
		if err := held.SetAside(); err != nil {
			return err
		}
	}
	store, err := held.Open()
	if err != nil {
		return err
	}
	if err := errors.Join(overwrite(store, draft), store.Close()); err != nil {
		return err
	}
	a.out.Linef("Saved the state in %s.", held)
	return nil
}

// overwrite gives store the rows of draft, and no others.
func overwrite(store, draft *state.Store) error {
	if err := store.Merge(draft); err != nil {
		return err
	}
	wanted := draft.Snapshot().Tables
	for name := range store.Snapshot().Tables {
		table := state.Table[json.RawMessage](name)
		dropped := slices.DeleteFunc(table.Keys(store), func(key string) bool { return wanted[name][key] != nil })
		if err := table.Delete(store, dropped...); err != nil {
			return err
		}
	}
	return nil
}

func (a *app) showFound(found []cluster.Found) error {
	rows := [][]string{{"NODE", "ADDRESS", "HOST KEY"}}
	for _, machine := range found {
		if machine.Fingerprint == "" {
			machine.Fingerprint = "unknown, since it is stopped: start it with `strake apply --until infrastructure` and no `stopped`, and recover again"
		}
		rows = append(rows, []string{machine.Node, machine.Address, machine.Fingerprint})
	}
	return a.out.Table(rows)
}
