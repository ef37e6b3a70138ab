package bundle

// The parts of the container runtime.
const (
	Containerd = "containerd"
	Runc       = "runc"
	CNIPlugins = "cni-plugins"
)

// Runtime holds the versions of a bundle's container runtime. It is zero for a bundle that has none.
type Runtime struct {
	Containerd string `json:"containerd"`
	Runc       string `json:"runc"`
	CNIPlugins string `json:"cniPlugins"`
}

// Component is one version of one part of the runtime.
type Component struct{ Name, Version string }

func (c Component) String() string { return c.Name + " " + c.Version }

// Components returns the parts of the runtime, or none if it is zero.
func (r Runtime) Components() []Component {
	if r == (Runtime{}) {
		return nil
	}
	return []Component{{Containerd, r.Containerd}, {Runc, r.Runc}, {CNIPlugins, r.CNIPlugins}}
}
