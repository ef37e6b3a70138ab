package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/provider"
)

const (
	// starterName is the name in each provider's starter.
	starterName = "demo"
	// longestFolderName leaves room for the names that are made from the cluster's, such as a load balancer's.
	longestFolderName = 20
)

func (inv *invocation) initCommand() *cobra.Command {
	var names []string
	for _, definition := range inv.providers {
		names = append(names, definition.Name)
	}
	command := &cobra.Command{Use: "init PROVIDER", Short: "Write a commented starter file: " + strings.Join(names, ", "), ValidArgs: names}
	name := command.Flags().String("name", "", "the cluster's `name` (default: that of the file's folder)")
	command.RunE = func(_ *cobra.Command, args []string) error {
		definition, ok := inv.app().Provider(strings.Join(args, " "))
		if !ok {
			return fmt.Errorf("name one provider: %s", strings.Join(names, ", "))
		}
		if !command.Flags().Changed("name") {
			if *name = nameOfFolder(inv.file); inv.checkName(definition, *name) != nil {
				*name = starterName
			}
		} else if err := inv.checkName(definition, *name); err != nil {
			return err
		}
		file, err := os.OpenFile(inv.file, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
		if errors.Is(err, fs.ErrExist) {
			return fmt.Errorf("%s exists already: name another file with -f", inv.file)
		}
		if err != nil {
			return err
		}
		_, err = file.WriteString(starter(definition, *name))
		if err := errors.Join(err, file.Close()); err != nil {
			return err
		}
		inv.out.Linef("Wrote %s, for a cluster named %s. Edit it, then run `strake plan`.", inv.file, *name)
		return nil
	}
	return command
}

// nameOfFolder makes a cluster's name of that of a file's folder.
func nameOfFolder(file string) string {
	path, _ := filepath.Abs(file)
	words := regexp.MustCompile(`[a-z0-9]+`).FindAllString(strings.ToLower(filepath.Base(filepath.Dir(path))), -1)
	name := strings.Join(words, "-")
	return cmp.Or(strings.TrimSuffix(name[:min(len(name), longestFolderName)], "-"), starterName)
}

func starter(definition provider.Definition, name string) string {
	// Some names need quotes, such as null. Text always has a YAML form.
	value, _ := yaml.Marshal(name)
	return strings.NewReplacer("\nname: "+starterName+"\n", "\nname: "+string(value), " "+starterName+"-", " "+name+"-").Replace(definition.Starter)
}

// checkName reads the starter with the name in it, since each provider has rules of its own.
func (inv *invocation) checkName(definition provider.Definition, name string) error {
	operations := inv.app()
	operations.Content = []byte(starter(definition, name))
	_, err := operations.Load()
	if mistakes, ok := errors.AsType[config.Diagnostics](err); ok {
		return fmt.Errorf("--name %q: %s", name, mistakes[0].Message)
	}
	return err
}
