package agent

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/node/stage/ctr"
	"github.com/strake-k8s/strake/internal/node/system"
)

// SurveyRequest names what to look for.
type SurveyRequest struct {
	// Binaries are those of each version.
	Binaries []string
	// RuntimeMark is the path of the file that names the bundled runtime in use.
	RuntimeMark string
}

// Inventory is what a node has staged.
type Inventory struct {
	// Versions are those of Kubernetes that have a folder.
	Versions map[string]Version `json:",omitempty"`
	// Components are the folders of the runtime whose programs look unchanged.
	Components []string `json:",omitempty"`
	// Runtime is the content of the runtime's mark.
	Runtime string `json:",omitempty"`
	// Packaged is the version of the distribution's containerd, on a host that has no such mark.
	Packaged string `json:",omitempty"`
	// CrictlUnlinked says that the host has no crictl to run, or ours without a configuration.
	CrictlUnlinked bool `json:",omitempty"`
	// Running says that containerd answers. Images are known only then.
	Running bool     `json:",omitempty"`
	Images  []string `json:",omitempty"`
}

// Version is the folder of one version of Kubernetes.
type Version struct {
	// Staged says that the last staging ran to its end.
	Staged bool `json:",omitempty"`
	// Sources has the source of each binary that looks unchanged, by its name.
	Sources map[string]string `json:",omitempty"`
}

func survey(ctx context.Context, _ *rpc.Call, r SurveyRequest) (Inventory, error) {
	inventory := Inventory{Versions: map[string]Version{}, CrictlUnlinked: crictlUnlinked()}
	for _, name := range visible(VersionsDir) {
		dir := filepath.Join(VersionsDir, name)
		version := Version{Staged: system.Exists(filepath.Join(dir, stagedMark)), Sources: map[string]string{}}
		for _, binary := range r.Binaries {
			if record, ok := readBinaryRecord(dir, binary); ok && record.stamp == stamp(filepath.Join(dir, binary)) {
				version.Sources[binary] = record.source
			}
		}
		inventory.Versions[name] = version
	}
	for _, name := range visible(runtimesDir) {
		if looksUnchanged(filepath.Join(runtimesDir, name)) {
			inventory.Components = append(inventory.Components, name)
		}
	}
	if system.Exists(r.RuntimeMark) {
		mark, err := os.ReadFile(r.RuntimeMark)
		if err != nil {
			return Inventory{}, err
		}
		inventory.Runtime = strings.TrimSpace(string(mark))
	} else {
		status, err := system.ReadOptional("/var/lib/dpkg/status")
		if err != nil {
			return Inventory{}, err
		}
		inventory.Packaged = packagedContainerd(status)
	}
	inventory.Images, inventory.Running = ctr.ImagesIfRunning(ctx)
	return inventory, nil
}

// packagedContainerd finds the upstream version of Debian's or Docker's containerd in dpkg's database.
func packagedContainerd(status string) (version string) {
	for entry := range strings.SplitSeq(status, "\n\n") {
		// A removed package keeps its entry for as long as its configuration is there.
		if !strings.HasPrefix(entry, "Package: containerd\n") && !strings.HasPrefix(entry, "Package: containerd.io\n") ||
			strings.Contains(entry, " config-files\n") {
			continue
		}
		if match := regexp.MustCompile(`(?m)^Version: (?:\d+:)?([\d.]*\d)`).FindStringSubmatch(entry); match != nil {
			version = match[1]
		}
	}
	return version
}
