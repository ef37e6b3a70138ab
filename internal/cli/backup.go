package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/strake-k8s/strake/internal/cluster"
	"github.com/strake-k8s/strake/internal/kube/backup"
)

func (inv *invocation) backupCommand() *cobra.Command {
	command := &cobra.Command{Use: "backup -o FILE", Short: "Save etcd and the PKI in one archive", Args: cobra.NoArgs}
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
	return command
}

func (inv *invocation) restoreCommand() *cobra.Command {
	command := &cobra.Command{Use: "restore FILE", Short: "Restore the cluster from a backup", Args: cobra.ExactArgs(1)}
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
