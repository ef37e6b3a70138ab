// Package stage puts a bundle on a node: the programs in folders for their versions, and the images in containerd.
package stage

import (
	_ "embed"
	"fmt"
	"path"
	"slices"
	"strings"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/host"
	"github.com/strake-k8s/strake/internal/node/remote"
	"github.com/strake-k8s/strake/internal/release/bundle"
)

const sectionName = "bundle"

//go:embed survey.sh
var surveyScript string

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
func Dir(version string) string { return "/opt/strake/kubernetes/" + version }

// Section reads what a host has staged. It hashes nothing, and needs no containerd.
func Section() host.Section {
	return host.Section{Name: sectionName, Script: surveyScript + remote.Call("survey", bundle.Binaries()...)}
}

// Item compares a node with its bundle. f is nil for a host that cannot be read yet.
func Item(spec Spec, f *host.Facts) host.Item {
	return host.Item{
		Address: engine.At("bundle", spec.Node.Name),
		Needs:   []engine.Address{engine.At("runtime", spec.Node.Name)},
		Diff:    spec.compare(surveyOf(f)),
		Apply:   spec.apply,
	}
}

func surveyOf(f *host.Facts) []string {
	if f == nil {
		return nil
	}
	return strings.Split(f.Sections[sectionName], "\n")
}

func (s Spec) refs() []string { return s.Profile.Refs(s.Node.ControlPlane()) }

func (s Spec) compare(survey []string) engine.Diff {
	has := func(words ...string) bool { return slices.Contains(survey, strings.Join(words, " ")) }
	version, source := s.Profile.Version, string(s.Profile.From)
	if !has("staged", version) {
		return s.notStaged(survey)
	}
	binaries := slices.DeleteFunc(bundle.Binaries(), func(name string) bool { return has("binary", version, source, name) })
	images := slices.DeleteFunc(s.refs(), func(ref string) bool { return has("image", ref) })
	for i, ref := range images {
		images[i] = path.Base(ref)
	}
	var reasons []string
	if len(binaries) > 0 {
		reasons = append(reasons, fmt.Sprintf("the node lacks the %s bundle's %s", source, strings.Join(binaries, ", ")))
	}
	if !has("containerd") {
		reasons = append(reasons, "containerd does not answer, so its images need checking")
	} else if len(images) > 0 {
		reasons = append(reasons, "containerd lacks "+strings.Join(images, ", "))
	}
	if len(reasons) == 0 {
		return engine.Diff{}
	}
	return engine.Diff{Action: engine.Update, Reason: strings.Join(reasons, "; ")}
}

func (s Spec) notStaged(survey []string) engine.Diff {
	var others []string
	for _, line := range survey {
		if version, ok := strings.CutPrefix(line, "staged "); ok {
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
