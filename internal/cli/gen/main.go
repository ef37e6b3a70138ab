// Gen writes the command reference or, for a package, the manual pages and the shells' completions.
package main

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"

	"github.com/strake-k8s/strake/internal/cli"
	"github.com/strake-k8s/strake/internal/provider/all"
)

func main() {
	share := flag.String("share", "", "the `folder` that stands for /usr/share")
	page := flag.String("reference", "", "the `file` of the command reference")
	flag.Parse()
	var err error
	if *share != "" {
		err = writeShare(commands(), *share)
	} else {
		err = os.WriteFile(*page, reference(commands()), 0o644)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func commands() *cobra.Command {
	root := cli.Program{Providers: all.Providers()}.Commands()
	root.DisableAutoGenTag = true
	return root
}

func writeShare(root *cobra.Command, share string) error {
	var errs []error
	folder := func(name string) string {
		errs = append(errs, os.MkdirAll(filepath.Join(share, name), 0o755))
		return filepath.Join(share, name)
	}
	written := errors.Join(
		doc.GenManTree(root, &doc.GenManHeader{Section: "1", Source: "Strake", Manual: "Strake's manual"}, folder("man/man1")),
		root.GenBashCompletionFileV2(folder("bash-completion/completions")+"/strake", true),
		root.GenZshCompletionFile(folder("zsh/vendor-completions")+"/_strake"),
		root.GenFishCompletionFile(folder("fish/vendor_completions.d")+"/strake.fish", true))
	return errors.Join(append(errs, written)...)
}

func reference(root *cobra.Command) []byte {
	var page bytes.Buffer
	fmt.Fprintf(&page, "# Command reference\n\nThis page is generated from the commands' own help. [Commands](commands.md) explains "+
		"their output and exit status.\nEach takes:\n\n```\n%s```\n", root.PersistentFlags().FlagUsages())
	var describe func(*cobra.Command)
	describe = func(command *cobra.Command) {
		if command.HasParent() && command.IsAvailableCommand() {
			fmt.Fprintf(&page, "\n## %s %s\n\n%s.\n", command.Parent().CommandPath(), command.Use, command.Short)
			if flags := command.NonInheritedFlags(); flags.HasAvailableFlags() {
				fmt.Fprintf(&page, "\n```\n%s```\n", flags.FlagUsages())
			}
		}
		for _, child := range command.Commands() {
			if command.Name() != "completion" {
				describe(child)
			}
		}
	}
	describe(root)
	return page.Bytes()
}
