package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/strake-k8s/strake/internal/cli/view"
	"github.com/strake-k8s/strake/internal/cluster"
	"github.com/strake-k8s/strake/internal/kube/backup"
)

func (inv *invocation) backupCommand() *cobra.Command {
	command := &cobra.Command{Use: "backup -o FILE", Short: "Save etcd and the keys in one archive, which gives full access to the cluster", Args: cobra.NoArgs}
	path := command.Flags().StringP("output", "o", "", "the `file` to write")
	recipients := command.Flags().StringSlice("recipient", nil, "encrypt for this age public `key`, beside those in the file")
	command.RunE = inv.reading(func(ctx context.Context, c *cluster.Cluster, _ []string) error {
		if *path == "" {
			return errors.New("name the file to write with -o")
		}
		if err := inv.checkBackupOutput(*path); err != nil {
			return err
		}
		if err := c.Backup(ctx, *path, *recipients); err != nil {
			return err
		}
		inv.out.Linef("Wrote %s.", *path)
		if len(c.BackupRecipients(*recipients)) == 0 {
			inv.err.Warning("it holds the cluster's keys and Secrets in the clear. backup.recipients or --recipient encrypts it")
		}
		return nil
	})
	command.AddCommand(inv.backupListCommand())
	return command
}

func (inv *invocation) backupListCommand() *cobra.Command {
	command := &cobra.Command{Use: "list", Short: "List the scheduled backups", Args: cobra.NoArgs}
	format := outputFlag(command, "text", "json")
	command.RunE = inv.reading(func(ctx context.Context, c *cluster.Cluster, _ []string) error {
		list, err := c.Backups(ctx)
		if err != nil {
			return err
		}
		for _, node := range list.Silent {
			inv.err.Warning(node + " does not answer")
		}
		if format.value == "json" {
			return inv.print(toJSON(list))
		}
		if len(list.Backups) == 0 {
			inv.out.Linef("There is no scheduled backup yet.")
			return nil
		}
		rows := [][]string{{"TIME (UTC)", "SIZE", "CLUSTER", "LOCATION"}}
		for _, b := range list.Backups {
			whose := "another"
			if b.Own {
				whose = "this"
			}
			rows = append(rows, []string{b.Time.Format(time.DateTime), fmt.Sprintf("%.1f MiB", float64(b.Size)/(1<<20)), whose, view.OneLine(b.Location)})
		}
		return inv.out.Table(rows)
	})
	return command
}

func (inv *invocation) restoreCommand() *cobra.Command {
	command := &cobra.Command{Use: "restore FILE|latest|s3://BUCKET/KEY|NODE:PATH", Short: "Reset the control planes, and restore the cluster from a backup", Args: cobra.ExactArgs(1)}
	inv.yesFlag(command)
	identities := command.Flags().StringSliceP("identity", "i", nil, "an age identity `file` that opens the backup, beside the state's key")
	command.RunE = func(cmd *cobra.Command, args []string) error {
		err := inv.app().Restore(cmd.Context(), args[0], *identities)
		if errors.Is(err, backup.ErrEncrypted) {
			return fmt.Errorf("%w, with --identity", err)
		}
		return err
	}
	return command
}
