package host

import (
	"context"
	"fmt"
	"strings"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/host/agent"
	"github.com/strake-k8s/strake/internal/node/rpc"
)

// RuntimeMark names the bundled runtime that a host runs.
const RuntimeMark = agent.RuntimeMark

// bundledConfig is of version 3, which every containerd 2 reads, and which tools that edit the file know.
const bundledConfig = managed + `version = 3
imports = ["/etc/containerd/conf.d/*.toml"]
%[1]s
[plugins."io.containerd.cri.v1.images"]
  snapshotter = "overlayfs"

[plugins."io.containerd.cri.v1.images".pinned_images]
  sandbox = %[3]s

[plugins."io.containerd.cri.v1.images".registry]
  config_path = "/etc/containerd/certs.d"

[plugins."io.containerd.cri.v1.runtime"]
%[2]s
[plugins."io.containerd.cri.v1.runtime".containerd]
  default_runtime_name = "runc"

[plugins."io.containerd.cri.v1.runtime".containerd.runtimes.runc]
  runtime_type = "io.containerd.runc.v2"

[plugins."io.containerd.cri.v1.runtime".containerd.runtimes.runc.options]
  SystemdCgroup = true

[plugins."io.containerd.cri.v1.runtime".cni]
  bin_dirs = ["/opt/cni/bin"]
  conf_dir = "/etc/cni/net.d"

[plugins."io.containerd.internal.v1.opt"]
  path = "/var/lib/containerd/opt"
`

// confinedCRI keeps containerd 1's defaults. containerd 2 sets two sysctls in every pod, and LXC's older AppArmor
// profiles deny the way in which runc writes them since 1.3.3, so no pod would start.
const confinedCRI = `  enable_unprivileged_ports = false
  enable_unprivileged_icmp = false
`

// bundledUnit has the name that other software expects. In /etc, it hides the unit of a distribution's package.
const bundledUnit = managed + `[Unit]
Description=containerd, the container runtime
After=network.target dbus.service
RequiresMountsFor=/var/lib/containerd ` + RuntimesDir + `
StartLimitIntervalSec=0

[Service]
Type=notify
# containerd finds its shim, and the shim finds runc, by PATH.
Environment=PATH=%s
ExecStartPre=-/sbin/modprobe overlay
ExecStart=%s/containerd
Restart=always
RestartSec=2
# Pods outlive a restart of containerd.
Delegate=yes
KillMode=process
OOMScoreAdjust=-999
# Pods inherit these. systemd's default of 1024 files is too few for a server, and no limit stalls programs that close
# every possible descriptor.
LimitNOFILE=1048576
LimitNPROC=infinity
LimitCORE=infinity
TasksMax=infinity

[Install]
WantedBy=multi-user.target
`

// packagePin keeps an installed package at its version, and lets one be installed. Unlike a hold, it needs no lock.
const packagePin = `Explanation: Managed by Strake. An upgrade of these unused packages would restart the containerd that Strake runs.
Package: containerd containerd.io
Pin: release a=now
Pin-Priority: 1001
`

// useBundled makes the runtime's part run the programs of a bundle. Applied to a node that runs another runtime, the
// part stops all pods first: containerd promises nothing for containers that are more than one release older than it.
func (s Spec) useBundled(p *Part) {
	r := s.Runtime
	p.Needs = append(p.Needs, RuntimeFilesAddress(s.Node.Name))
	var versions []string
	for _, c := range r.Components() {
		p.Fields[c.Name], versions = c.Version, append(versions, c.Version)
	}
	p.Files = append(p.Files,
		File{Path: "/etc/systemd/system/" + containerdUnit, Content: fmt.Appendf(nil, bundledUnit, r.Path(), r.containerdDir())},
		File{Path: "/etc/apt/preferences.d/strake-runtime", Content: []byte(packagePin)},
		File{Path: "/usr/local/bin/containerd", Link: r.containerdDir() + "/containerd"},
		File{Path: "/usr/local/bin/ctr", Link: r.containerdDir() + "/ctr"},
		File{Path: "/usr/local/bin/runc", Link: r.runcDir() + "/runc"},
	)
	p.Prepare = steps(agent.CheckStartable.With(r.startable(*p)), agent.BeginSwitch.With(strings.Join(versions, " ")))
	p.Finish = append(p.Finish, agent.EndSwitch.With(rpc.None{}))
}

// startable pairs the runtime with its part, whose first file is containerd's configuration.
func (r Runtime) startable(p Part) agent.Startable {
	return agent.Startable{Program: r.paths().Containerd, Config: string(p.Files[0].Content)}
}

func (r Runtime) paths() agent.Runtime {
	if !r.Bundled() {
		return agent.Runtime{}
	}
	return agent.Runtime{Containerd: r.containerdDir() + "/containerd", Plugins: r.pluginsDir()}
}

// CheckRuntime fails if the spec's bundled runtime, whose programs the host has, could not start there. It changes nothing.
func CheckRuntime(ctx context.Context, node rpc.Caller, s Spec, f *Facts) error {
	_, err := agent.CheckStartable.Call(ctx, node, s.Runtime.startable(runtimePart(s, f)), rpc.Step("check containerd "+s.Runtime.Containerd))
	return err
}

// RuntimeFilesAddress is that of the item which puts a bundled runtime's programs on a node.
func RuntimeFilesAddress(node string) engine.Address { return engine.At("runtime-files", node) }

// AwaitRuntime waits for a change to the runtime that a killed apply left running.
func AwaitRuntime(ctx context.Context, node rpc.Caller) error {
	_, err := agent.AwaitPart.Call(ctx, node, key(engine.At("runtime", "node"), "node"), rpc.Step("wait for an earlier change to the runtime"))
	return err
}
