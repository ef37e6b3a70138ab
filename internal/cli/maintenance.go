package cli

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/strake-k8s/strake/internal/app/overwrite"
	"github.com/strake-k8s/strake/internal/cluster"
	"github.com/strake-k8s/strake/internal/config"
)

func (inv *invocation) certsCommand() *cobra.Command {
	command := &cobra.Command{Use: "certs", Short: "Show when the certificates expire, or renew them", Args: cobra.NoArgs}
	format := outputFlag(command, "text", "json")
	command.RunE = inv.reading(func(ctx context.Context, c *cluster.Cluster, _ []string) error {
		report, err := c.Certificates(ctx)
		if err != nil {
			return err
		}
		for _, node := range report.Silent {
			inv.err.Warning(node + " does not answer")
		}
		if format.value == "json" {
			return inv.print(toJSON(report))
		}
		rows := [][]string{{"NODE", "CERTIFICATE", "ENDS", "LEFT"}}
		for _, certificate := range report.Certificates {
			left := "expired"
			if remaining := time.Until(certificate.NotAfter); remaining > 0 {
				left = fmt.Sprintf("%d days", int(remaining.Hours()/24))
			}
			rows = append(rows, []string{certificate.Node, certificate.Name, certificate.NotAfter.Format(time.DateOnly), left})
		}
		return inv.out.Table(rows)
	})
	renew := &cobra.Command{Use: "renew", Short: "Renew the certificates, also after they have expired", Args: cobra.NoArgs}
	inv.yesFlag(renew)
	renew.RunE = func(cmd *cobra.Command, _ []string) error { return inv.app().RenewCertificates(cmd.Context()) }
	command.AddCommand(renew)
	return command
}

func (inv *invocation) bundleCommand() *cobra.Command {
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
	create.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx := cmd.Context()
		c, err := inv.app().OfflineForBundle(ctx)
		if err != nil {
			return err
		}
		if err := inv.checkOutput(*path, overwrite.Bundle); err != nil {
			return err
		}
		if *path != "" {
			if !create.Flags().Changed("system") {
				*systems = c.Systems()
			}
			if err := c.ExportBundle(ctx, *path, *archs, *systems, inv.Note); err != nil {
				return err
			}
			inv.out.Linef("Wrote %s. Name it as bundle.path in the file.", *path)
			return nil
		}
		if create.Flags().Changed("system") {
			return errors.New("--system is for an archive: give -o too")
		}
		if err := c.FillCache(ctx, *archs, inv.Note); err != nil {
			return err
		}
		inv.out.Linef("The cache in %s has what %s needs.", c.CacheDir, c.File.Name)
		return nil
	}
	return parent("bundle", "Gather the binaries and images that nodes need", create)
}
