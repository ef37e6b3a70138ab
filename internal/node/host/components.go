package host

import (
	"path"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/strake-k8s/strake/internal/node/host/agent"
)

// RuntimesDir holds a folder of programs for each version of each part of the container runtime.
const RuntimesDir = agent.RuntimesDir

// The parts of the container runtime.
const (
	Containerd = "containerd"
	Runc       = "runc"
	CNIPlugins = "cni-plugins"
)

// Runtime holds the versions of a container runtime that comes from a bundle. Zero stands for the distribution's.
type Runtime struct {
	Containerd string `json:"containerd"`
	Runc       string `json:"runc"`
	CNIPlugins string `json:"cniPlugins"`
}

// Component is one version of one part of the runtime.
type Component struct{ Name, Version string }

func (c Component) String() string { return c.Name + " " + c.Version }

// Folder is the name of the component's folder in RuntimesDir.
func (c Component) Folder() string { return c.Name + "-" + c.Version }

// Bundled reports whether the runtime is a bundle's.
func (r Runtime) Bundled() bool { return r != Runtime{} }

// Components returns the parts of a bundle's runtime, and none for the distribution's.
func (r Runtime) Components() []Component {
	if !r.Bundled() {
		return nil
	}
	return []Component{{Containerd, r.Containerd}, {Runc, r.Runc}, {CNIPlugins, r.CNIPlugins}}
}

// Downgrades reports whether going to r would lower a part of have, or give it up for the distribution's.
func (r Runtime) Downgrades(have Runtime) bool {
	if !r.Bundled() {
		return have.Bundled()
	}
	for i, old := range have.Components() {
		if OlderVersion(r.Components()[i].Version, old.Version) {
			return true
		}
	}
	return false
}

// OlderVersion compares the numbers with which two versions begin. It is false if either has none.
func OlderVersion(a, b string) bool {
	first, errA := version.ParseGeneric(a)
	second, errB := version.ParseGeneric(b)
	return errA == nil && errB == nil && first.LessThan(second)
}

func (c Component) dir() string { return path.Join(RuntimesDir, c.Folder()) }

func (r Runtime) containerdDir() string { return Component{Containerd, r.Containerd}.dir() }
func (r Runtime) runcDir() string       { return Component{Runc, r.Runc}.dir() }
func (r Runtime) pluginsDir() string    { return Component{CNIPlugins, r.CNIPlugins}.dir() }

// Path returns a PATH in which the runtime's programs come before any others of their names.
func (r Runtime) Path() string {
	const standard = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	if !r.Bundled() {
		return standard
	}
	return r.containerdDir() + ":" + r.runcDir() + ":" + standard
}
