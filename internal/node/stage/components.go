package stage

import (
	"context"
	_ "embed"
	"slices"
	"strconv"
	"strings"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/host"
	"github.com/strake-k8s/strake/internal/node/remote"
)

//go:embed components.sh
var componentsScript string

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
func InstalledRuntime(f *host.Facts) (installed Installed) {
	if f == nil {
		return installed
	}
	for line := range strings.Lines(f.Sections[sectionName]) {
		if rest, ok := strings.CutPrefix(line, "runtime "); ok {
			if words := strings.Fields(rest); len(words) >= 3 {
				installed.Runtime = host.Runtime{Containerd: words[0], Runc: words[1], CNIPlugins: words[2]}
				installed.Switching = len(words) > 3
			}
		} else if version, ok := strings.CutPrefix(line, "packaged "); ok {
			installed.Packaged = strings.TrimSpace(version)
		} else if strings.TrimSpace(line) == "containerd" {
			installed.Running = true
		}
	}
	return installed
}

// RuntimeItem compares a node with the programs of its bundle's runtime. It starts none of them. f may be nil.
func RuntimeItem(spec Spec, f *host.Facts) host.Item {
	inUse := InstalledRuntime(f).Runtime
	item := host.Item{
		Address: host.RuntimeFilesAddress(spec.Node.Name),
		Apply: func(ctx context.Context, step *engine.Step, run remote.Runner) error {
			return spec.applyRuntime(ctx, step, run, inUse)
		},
	}
	survey := surveyOf(f)
	var absent, damaged []string
	for _, c := range spec.Profile.Runtime.Components() {
		switch {
		case slices.Contains(survey, "component "+c.Folder()):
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

func (s Spec) applyRuntime(ctx context.Context, step *engine.Step, run remote.Runner, inUse host.Runtime) error {
	script := surveyScript + receiveScript + componentsScript
	components := s.Profile.Runtime.Components()
	var folders []string
	var last string
	for i, c := range components {
		used := c
		if inUse.Bundled() {
			used = inUse.Components()[i]
		}
		folders, last = append(folders, c.Folder()), last+remote.Call("prune_component", c.Name, c.Version, used.Version)
	}
	arch, sound, err := look(ctx, run, "look for the runtime", script+"uname -m\n"+remote.Call("sound", folders...)+last)
	if err != nil {
		return err
	}
	missing := slices.DeleteFunc(components, func(c host.Component) bool { return slices.Contains(sound, c.Folder()) })
	if len(missing) == 0 {
		return nil
	}
	var names []string
	var restart string
	for _, c := range missing {
		names = append(names, c.String())
		// The daemon may have been started from the file that was wrong.
		if c.Name == host.Containerd && c.Version == inUse.Containerd {
			restart = "systemctl try-restart containerd.service\n"
		}
	}
	if s.Transfer == v1.TransferDownload {
		servers, err := s.Store.Servers()
		if err != nil {
			return err
		}
		for _, c := range missing {
			script += downloadCall("unpack", c.Folder(), servers.Component(c, arch))
		}
		return s.fetch(ctx, step, run, "download "+strings.Join(names, ", ")+" from "+servers.Runtime.URL, script+restart)
	}
	b, err := s.Store.Ensure(ctx, arch, notes(step))
	if err != nil {
		return err
	}
	files := shipment{step: "send " + strings.Join(names, ", ")}
	for _, c := range missing {
		blob := b.Runtime[c.Name]
		files.blobs = append(files.blobs, blob)
		script += remote.Call("unpack", c.Folder(), blob.SHA256, "take", strconv.FormatInt(blob.Size, 10))
	}
	files.script = script + restart
	_, err = files.send(ctx, step, run, s.Store)
	return err
}
