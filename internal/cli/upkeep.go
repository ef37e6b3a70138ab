package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/strake-k8s/strake/internal/app/workspace"
	"github.com/strake-k8s/strake/internal/cluster"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube/backup"
)

func (a *app) backupCommand() *cobra.Command {
	command := &cobra.Command{Use: "backup -o FILE", Short: "Save etcd and the PKI in one archive", Args: cobra.NoArgs}
	path := command.Flags().StringP("output", "o", "", "the `file` to write")
	recipients := command.Flags().StringSlice("recipient", nil, "encrypt for this age public `key`, beside those in the file")
	command.RunE = a.reading(func(ctx context.Context, c *cluster.Cluster, _ []string) error {
		if *path == "" {
			return errors.New("name the file to write with -o")
		}
		if err := a.checkBackupOutput(*path); err != nil {
			return err
		}
		if err := c.Backup(ctx, *path, *recipients); err != nil {
			return err
		}
		a.out.Linef("Wrote %s.", *path)
		if len(c.BackupRecipients(*recipients)) == 0 {
			a.err.Warning("it holds the cluster's keys and Secrets in the clear. backup.recipients or --recipient encrypts it")
		}
		return nil
	})
	return command
}

func (a *app) restoreCommand() *cobra.Command {
	command := &cobra.Command{Use: "restore FILE", Short: "Bring the cluster back from a backup", Args: cobra.ExactArgs(1)}
	yes := yesFlag(command)
	identities := command.Flags().StringSliceP("identity", "i", nil, "an age identity `file` that opens the backup, beside the state's key")
	command.RunE = a.changing(func(ctx context.Context, c *cluster.Cluster, args []string) error {
		keys, err := workspace.Identities()
		if err != nil {
			return err
		}
		// A restore makes the machines that are missing, and with the first of them the cluster's keys.
		if err := cmp.Or(a.draft.CheckNewKeys(), a.draft.CheckKey(), checkInventory(c.File)); err != nil {
			return err
		}
		c.Warnings = a.draft.Warnings()
		archive, err := backup.Open(args[0], *identities, keys...)
		if errors.Is(err, backup.ErrEncrypted) {
			return fmt.Errorf("%w, with --identity", err)
		}
		if err != nil {
			return err
		}
		defer archive.Close()
		plan, err := c.PlanRestore(ctx, archive)
		if err != nil {
			return err
		}
		if err := a.carryOut(ctx, plan, *yes, "Put "+c.File.Name+" back to this backup?"); err != nil {
			return err
		}
		a.err.Linef("\nThe data is back. Planning the rest.")
		return a.converge(ctx, c, cluster.Request{Until: engine.Addons}, *yes)
	})
	return command
}

func (a *app) certsCommand() *cobra.Command {
	command := &cobra.Command{Use: "certs", Short: "Show when the certificates end, or renew them", Args: cobra.NoArgs}
	format := outputFlag(command, "text", "json")
	command.RunE = a.reading(func(ctx context.Context, c *cluster.Cluster, _ []string) error {
		report, err := c.Certificates(ctx)
		if err != nil {
			return err
		}
		for _, node := range report.Silent {
			a.err.Warning(node + " does not answer")
		}
		if format.value == "json" {
			return a.print(toJSON(report))
		}
		rows := [][]string{{"NODE", "CERTIFICATE", "ENDS", "LEFT"}}
		for _, certificate := range report.Certificates {
			left := "expired"
			if remaining := time.Until(certificate.NotAfter); remaining > 0 {
				left = fmt.Sprintf("%d days", int(remaining.Hours()/24))
			}
			rows = append(rows, []string{certificate.Node, certificate.Name, certificate.NotAfter.Format(time.DateOnly), left})
		}
		return a.out.Table(rows)
	})
	renew := &cobra.Command{Use: "renew", Short: "Renew the certificates, also after they have expired", Args: cobra.NoArgs}
	yes := yesFlag(renew)
	renew.RunE = a.changing(func(ctx context.Context, c *cluster.Cluster, _ []string) error {
		c.Warnings = a.draft.Warnings()
		plan, err := c.PlanRenewal(ctx)
		if err != nil {
			return err
		}
		return a.carryOut(ctx, plan, *yes, "Renew these certificates?")
	})
	command.AddCommand(renew)
	return command
}

func (a *app) bundleCommand() *cobra.Command {
	create := &cobra.Command{
		Use: "create", Short: "Fill the cache, so that apply downloads nothing, or write one archive for an air gap", Args: cobra.NoArgs,
	}
	path := create.Flags().StringP("output", "o", "", "write an archive, system packages included, to this `file`")
	archs := create.Flags().StringSlice("arch", []string{runtime.GOARCH}, "the nodes' `architectures`: amd64, arm64")
	known := config.Systems()
	systems := create.Flags().StringSlice("system", nil,
		"with -o, the nodes' `systems`: "+strings.Join(known, ", ")+" (default: those of the file's images, else each Debian)")
	offer(create, "arch", "amd64", "arm64")
	offer(create, "system", known...)
	create.RunE = a.withoutProvider(a.sourceState, func(ctx context.Context, c *cluster.Cluster, _ []string) error {
		if err := a.checkOutput(*path, "bundle archive", isBundle); err != nil {
			return err
		}
		if *path != "" {
			if !create.Flags().Changed("system") {
				*systems = c.Systems()
			}
			if err := c.ExportBundle(ctx, *path, *archs, *systems, a.note); err != nil {
				return err
			}
			a.out.Linef("Wrote %s. Name it as bundle.path in the file.", *path)
			return nil
		}
		if create.Flags().Changed("system") {
			return errors.New("--system is for an archive: give -o too")
		}
		if err := c.FillCache(ctx, *archs, a.note); err != nil {
			return err
		}
		a.out.Linef("The cache in %s has what %s needs.", c.CacheDir, c.File.Name)
		return nil
	})
	return parent("bundle", "Gather the binaries and images that nodes need", create)
}
