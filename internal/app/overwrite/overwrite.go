// Package overwrite keeps Strake from writing its output over an unrelated file, such as after a mistyped path.
package overwrite

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	"filippo.io/age"
	"sigs.k8s.io/yaml"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube/backup"
	"github.com/strake-k8s/strake/internal/node/inventory"
	"github.com/strake-k8s/strake/internal/release/bundle"
	"github.com/strake-k8s/strake/internal/state"
)

// Kind is a kind of file that Strake writes.
type Kind struct {
	Name string
	// Is reports whether a file's content is of this kind.
	Is func(io.Reader) bool
}

// The kinds that need no key to be recognized.
var (
	Plan       = Kind{"plan", isPlan}
	Bundle     = Kind{"bundle archive", bundle.IsArchive}
	Inventory  = Kind{"inventory written by Strake", inventory.IsGenerated}
	Kubeconfig = Kind{"kubeconfig", isKubeconfig}
)

// Backup is the kind of a backup that is unencrypted, or that one of keys opens.
func Backup(keys []age.Identity) Kind {
	return Kind{"backup that Strake can recognize", func(r io.Reader) bool { return backup.Is(r, keys...) }}
}

// Check returns an error unless path is free, an empty file, or a file of the given kind.
func Check(path string, kind Kind) error {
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
	if !kind.Is(file) {
		return fmt.Errorf("%s exists and is no %s", path, kind.Name)
	}
	return nil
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

// isKubeconfig is stricter than client-go, which takes any YAML map for a kubeconfig and drops the keys it does not know.
func isKubeconfig(r io.Reader) bool {
	known := []string{"apiVersion", "kind", "preferences", "clusters", "users", "contexts", "current-context", "extensions"}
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
}
