package cli

import (
	"archive/tar"
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/yaml"

	"github.com/strake-k8s/strake/internal/app/workspace"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube/backup"
	"github.com/strake-k8s/strake/internal/state"
)

// checkOutput refuses a path to write to, unless nothing is there, or an empty file, or one that is of the same kind.
func (a *app) checkOutput(path, kind string, isKind func(io.Reader) bool) error {
	if path == "" {
		return nil
	}
	output, _ := os.Stat(path)
	if file, _ := os.Stat(a.file); os.SameFile(output, file) {
		return fmt.Errorf("%s is the cluster file and is no %s: name another file to write", path, kind)
	}
	if err := checkKind(path, kind, isKind); err != nil {
		return fmt.Errorf("%w: name another file to write", err)
	}
	return nil
}

func checkKind(path, kind string, isKind func(io.Reader) bool) error {
	if state.Owns(path) {
		return fmt.Errorf("%s belongs to a cluster's state", path)
	}
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s exists and is not a regular file", path)
	case info.Size() == 0:
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if !isKind(file) {
		return fmt.Errorf("%s exists and is no %s", path, kind)
	}
	return nil
}

func startsWith(prefix string) func(io.Reader) bool {
	return func(r io.Reader) bool {
		start, _ := bufio.NewReader(r).Peek(len(prefix))
		return string(start) == prefix
	}
}

// isPlan accepts a saved plan, and what `plan -o json` prints.
func isPlan(r io.Reader) bool {
	var plan struct {
		FormatVersion int
		Cluster       string
		Changes       []struct{}
		Summary       *engine.Summary
	}
	err := json.NewDecoder(r).Decode(&plan)
	return err == nil && plan.FormatVersion > 0 && plan.Cluster != "" && plan.Changes != nil && plan.Summary != nil
}

func isBundle(r io.Reader) bool {
	first, err := tar.NewReader(r).Next()
	return err == nil && first.Name == "strake-bundle.json"
}

func (a *app) checkBackupOutput(path string) error {
	keys, err := workspace.Identities()
	if err != nil {
		return err
	}
	return a.checkOutput(path, "backup that Strake can recognize", func(r io.Reader) bool { return backup.Is(r, keys...) })
}

// checkInventory finds before an apply what writing the inventory would at its end.
func checkInventory(file *config.Cluster) error {
	if file.Inventory == nil {
		return nil
	}
	if err := checkKind(file.Inventory.Path, "inventory written by Strake", startsWith("# Written by Strake")); err != nil {
		return fmt.Errorf("%w: move it away, or choose another inventory.path", err)
	}
	return nil
}

// checkKubeconfig guards the file that --merge writes. client-go takes any YAML map for a kubeconfig, and drops its keys.
func checkKubeconfig() error {
	known := []string{"apiVersion", "kind", "preferences", "clusters", "users", "contexts", "current-context", "extensions"}
	err := checkKind(clientcmd.NewDefaultPathOptions().GetDefaultFilename(), "kubeconfig", func(r io.Reader) bool {
		var fields map[string]json.RawMessage
		data, err := io.ReadAll(r)
		if err != nil || yaml.Unmarshal(data, &fields) != nil {
			return false
		}
		if string(fields["kind"]) == `"Config"` {
			return true
		}
		for key := range fields {
			if !slices.Contains(known, key) {
				return false
			}
		}
		return true
	})
	if err != nil {
		return fmt.Errorf("%w: check KUBECONFIG", err)
	}
	return nil
}
