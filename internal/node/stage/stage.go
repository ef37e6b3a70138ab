// Package stage puts a bundle on a node: the programs in folders for their versions, and the images in containerd.
package stage

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/host"
	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/node/stage/agent"
	"github.com/strake-k8s/strake/internal/release/bundle"
)

// Spec is what one node is to have.
type Spec struct {
	Node     config.Node
	Profile  bundle.Profile
	Store    *bundle.Store
	Transfer v1.Transfer
	// WithRuntime is set for a node that runs the profile's runtime, or is about to.
	WithRuntime bool
}

// Dir returns the folder that holds a version's binaries on a node.
func Dir(version string) string { return agent.VersionsDir + "/" + version }

// Section reads what a host has staged. It hashes nothing, and needs no containerd.
func Section() rpc.Invocation {
	return agent.Survey.With(agent.SurveyRequest{Binaries: bundle.Binaries(), RuntimeMark: host.RuntimeMark})
}

// inventoryOf returns nothing for nil facts.
func inventoryOf(f *host.Facts) agent.Inventory {
	// The section comes from this very release of strake-node, so it can be decoded.
	inventory, _ := host.SectionIn(f, agent.Survey)
	return inventory
}

// KubeletSource returns the source of the kubelet that a host has staged for a version, or for any version if that is
// empty. It returns "" if there is no such kubelet.
func KubeletSource(f *host.Facts, version string) v1.Source {
	versions := inventoryOf(f).Versions
	for _, staged := range slices.Sorted(maps.Keys(versions)) {
		if source := versions[staged].Sources["kubelet"]; source != "" && staged == cmp.Or(version, staged) {
			return v1.Source(source)
		}
	}
	return ""
}

// Item compares a node with its bundle. f is nil for a host that cannot be read yet.
func Item(spec Spec, f *host.Facts) host.Item {
	return host.Item{
		Address: engine.At("bundle", spec.Node.Name),
		Needs:   []engine.Address{engine.At("runtime", spec.Node.Name)},
		Diff:    spec.compare(inventoryOf(f)),
		Change:  stageBundle{spec},
	}
}

func (s Spec) refs() []string { return s.Profile.Refs(s.Node.ControlPlane()) }

func (s Spec) compare(inventory agent.Inventory) engine.Diff {
	version, source := inventory.Versions[s.Profile.Version], string(s.Profile.From)
	if !version.Staged {
		return s.notStaged(inventory)
	}
	binaries := slices.DeleteFunc(s.Profile.Binaries(), func(name string) bool { return version.Sources[name] == source })
	images := slices.DeleteFunc(s.refs(), func(ref string) bool { return slices.Contains(inventory.Images, ref) })
	for i, ref := range images {
		images[i] = path.Base(ref)
	}
	var reasons []string
	if len(binaries) > 0 {
		reasons = append(reasons, fmt.Sprintf("the node lacks the %s bundle's %s", source, strings.Join(binaries, ", ")))
	} else if s.Profile.Crictl != "" && inventory.CrictlUnlinked {
		reasons = append(reasons, "the link to crictl or to its configuration is gone")
	}
	if !inventory.Running {
		reasons = append(reasons, "containerd does not answer, so its images need checking")
	} else if len(images) > 0 {
		reasons = append(reasons, "containerd lacks "+strings.Join(images, ", "))
	}
	if len(reasons) == 0 {
		return engine.Diff{}
	}
	return engine.Diff{Action: engine.Update, Reason: strings.Join(reasons, "; ")}
}

func (s Spec) notStaged(inventory agent.Inventory) engine.Diff {
	var others []string
	for _, version := range slices.Sorted(maps.Keys(inventory.Versions)) {
		if inventory.Versions[version].Staged {
			others = append(others, version)
		}
	}
	diff := engine.Diff{
		Action: engine.Create,
		Reason: fmt.Sprintf("the node lacks the %s bundle of Kubernetes %s", s.Profile.From, s.Profile.Version),
		Fields: []engine.Field{{Path: "version", From: strings.Join(others, ", "), To: s.Profile.Version}},
	}
	if len(others) > 0 {
		diff.Action = engine.Update
	}
	return diff
}
