package stage

import (
	"context"
	"slices"
	"strings"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/host"
	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/node/stage/agent"
)

// Installed is the container runtime that a host has.
type Installed struct {
	// Runtime is zero unless it is a bundle's.
	Runtime host.Runtime
	// Switching says that a change to Runtime has begun and not ended.
	Switching bool
	// Packaged is the version of the distribution's containerd, on a host that has it and no bundled one.
	Packaged string
	// Running says that a containerd answers.
	Running bool
}

// InstalledRuntime reads a host's runtime from its facts, which may be nil.
func InstalledRuntime(f *host.Facts) Installed { return installedIn(inventoryOf(f)) }

func installedIn(inventory agent.Inventory) Installed {
	installed := Installed{Packaged: inventory.Packaged, Running: inventory.Running}
	if words := strings.Fields(inventory.Runtime); len(words) >= 3 {
		installed.Runtime = host.Runtime{Containerd: words[0], Runc: words[1], CNIPlugins: words[2]}
		installed.Switching = len(words) > 3
	}
	return installed
}

// RuntimeItem compares a node with the programs of its bundle's runtime. It starts none of them. f may be nil.
func RuntimeItem(spec Spec, f *host.Facts) host.Item {
	inventory := inventoryOf(f)
	inUse := installedIn(inventory).Runtime
	item := host.Item{Address: host.RuntimeFilesAddress(spec.Node.Name), Change: stageRuntime{spec, inUse}}
	var absent, damaged []string
	for _, c := range spec.Profile.Runtime.Components() {
		switch {
		case slices.Contains(inventory.Components, c.Folder()):
		case slices.Contains(inUse.Components(), c):
			damaged = append(damaged, c.String())
			if c.Name == host.Containerd {
				item.Disruption = "may restart containerd; pods keep running"
			}
		default:
			absent = append(absent, c.String())
		}
	}
	var reasons []string
	if len(absent) > 0 {
		item.Action, reasons = engine.Create, []string{"the node lacks " + strings.Join(absent, ", ")}
	}
	if len(damaged) > 0 {
		item.Action, reasons = engine.Update, append(reasons, "the files of "+strings.Join(damaged, ", ")+" were changed on the host")
	}
	item.Reason = strings.Join(reasons, "; ")
	return item
}

// stageRuntime is the change that gives a node the programs of the runtime that it lacks.
type stageRuntime struct {
	Spec
	inUse host.Runtime
}

// Apply implements host.Change.
func (s stageRuntime) Apply(ctx context.Context, step *engine.Step, node rpc.Caller) error {
	components := s.Profile.Runtime.Components()
	var check agent.CheckRuntimeRequest
	for i, c := range components {
		used := c
		if s.inUse.Bundled() {
			used = s.inUse.Components()[i]
		}
		check.Components = append(check.Components, agent.Component{Name: c.Name, Version: c.Version, InUse: used.Version})
	}
	present, err := agent.CheckRuntime.Call(ctx, node, check)
	if err != nil {
		return err
	}
	lacks := slices.DeleteFunc(components, func(c host.Component) bool { return slices.Contains(present.Names, c.Folder()) })
	if len(lacks) == 0 {
		return nil
	}
	return s.install(ctx, step, node, present.Arch, lacks)
}

func (s stageRuntime) install(ctx context.Context, step *engine.Step, node rpc.Caller, arch string, components []host.Component) error {
	// The daemon may have been started from the file that was wrong.
	request := agent.RuntimeRequest{
		RestartContainerd: slices.Contains(components, host.Component{Name: host.Containerd, Version: s.inUse.Containerd}),
	}
	var names []string
	for _, c := range components {
		names = append(names, c.String())
	}
	if s.Transfer == v1.TransferDownload {
		servers, err := s.Store.Servers()
		if err != nil {
			return err
		}
		request.Proxy = s.proxy()
		for _, c := range components {
			request.Files = append(request.Files, downloaded(c.Folder(), servers.Component(c, arch)))
		}
		return fetch(ctx, step, node, agent.InstallRuntime, request, "download "+strings.Join(names, ", ")+" from "+servers.Runtime.URL)
	}
	b, err := s.Store.Ensure(ctx, arch, notes(step))
	if err != nil {
		return err
	}
	files := upload{step: "send " + strings.Join(names, ", "), store: s.Store}
	for _, c := range components {
		request.Files = append(request.Files, files.add(c.Folder(), b.Runtime[c.Name]))
	}
	_, err = send(ctx, step, node, agent.InstallRuntime, request, files)
	return err
}
