package host

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/host/agent"
	"github.com/strake-k8s/strake/internal/node/rpc"
)

const containerdUnit = agent.ContainerdUnit

// CgroupDriver is containerd's, and must be the kubelet's.
const CgroupDriver = "systemd"

// containerdConfig is for a distribution's containerd. It is of version 2, which 1.6 and 1.7 read and 2.x migrates as it loads.
const containerdConfig = managed + `version = 2
%[1]s
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = %[3]s
%[2]s
[plugins."io.containerd.grpc.v1.cri".containerd]
  snapshotter = "overlayfs"
  default_runtime_name = "runc"

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
  runtime_type = "io.containerd.runc.v2"

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc.options]
  SystemdCgroup = true

[plugins."io.containerd.grpc.v1.cri".cni]
  bin_dir = "/opt/cni/bin"
  conf_dir = "/etc/cni/net.d"

[plugins."io.containerd.grpc.v1.cri".registry]
  config_path = "/etc/containerd/certs.d"

[plugins."io.containerd.internal.v1.opt"]
  path = "/var/lib/containerd/opt"
`

// A container may not load modules or probe devices, as these snapshotters do, nor lower its OOM score.
const (
	containerPlugins = `disabled_plugins = [
  "io.containerd.snapshotter.v1.aufs",
  "io.containerd.snapshotter.v1.btrfs",
  "io.containerd.snapshotter.v1.devmapper",
  "io.containerd.snapshotter.v1.zfs",
]
`
	containerCRI = `  restrict_oom_score_adj = true
  disable_hugetlb_controller = true
  disable_apparmor = true
`
)

// tomlString relies on JSON's escapes being TOML's too.
func tomlString(text string) string {
	quoted, _ := json.Marshal(text) // A string always encodes.
	return string(quoted)
}

func runtimePart(s Spec, f *Facts) Part {
	p := Part{
		Address: s.at("runtime"), Needs: []engine.Address{s.at("packages"), s.at("kernel")},
		Fields:     map[string]string{"cgroupDriver": CgroupDriver, "sandboxImage": s.Pause},
		Units:      []string{containerdUnit},
		Disruption: "restarts containerd; pods keep running",
		Setup:      steps(agent.LinkPlugins.With(s.Runtime.paths())),
		Finish:     steps(agent.AwaitRuntime.With(rpc.None{})),
		Verify:     steps(agent.CheckRuntime.With(s.Runtime.paths())),
		Teardown:   steps(agent.UnlinkPlugins.With(rpc.None{})),
	}
	// A disk may be mounted where containerd keeps its images.
	p.Needs = append(p.Needs, s.disks()...)

	config := containerdConfig
	if s.Runtime.Bundled() {
		config = bundledConfig
	}
	var plugins, cri, service string
	if f.Container {
		plugins, cri = containerPlugins, containerCRI
		service = "ExecStartPre=\nOOMScoreAdjust=0\nLimitNOFILE=" + strings.Replace(cmp.Or(f.openFiles, "unlimited"), "unlimited", "infinity", 1) + "\n"
	}
	if f.confined && s.Runtime.Bundled() {
		cri += confinedCRI
	}
	p.Files = []File{{Path: "/etc/containerd/config.toml", Content: fmt.Appendf(nil, config, plugins, cri, tomlString(s.Pause))}}
	if s.proxied() {
		// Any user can read a unit's Environment, but not this file.
		environment := s.proxyEnvironmentFile("/etc/containerd/proxy.env")
		p.Files = append(p.Files, environment)
		service += "EnvironmentFile=" + environment.Path + "\n"
	}
	if service != "" {
		p.Files = append(p.Files, File{Path: "/etc/systemd/system/containerd.service.d/strake.conf", Content: []byte(managed + "[Service]\n" + service)})
	}
	s.useRegistries(&p)
	if s.Runtime.Bundled() {
		s.useBundled(&p)
	} else {
		p.Prepare = steps(agent.BeginSwitch.With(""))
	}
	return p
}
