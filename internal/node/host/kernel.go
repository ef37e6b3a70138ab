package host

import (
	"maps"
	"slices"
	"strings"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/host/agent"
	"github.com/strake-k8s/strake/internal/node/rpc"
)

const (
	// sysctlFile sorts after 99-sysctl.conf, and so wins over /etc/sysctl.conf.
	sysctlFile = "/etc/sysctl.d/99-zz-strake.conf"
	// sysctlUnit is for containers, where systemd-sysctl.service does not run.
	sysctlUnit     = "strake-sysctl.service"
	sysctlUnitText = managed + `[Unit]
Description=Network settings of a Kubernetes node
Before=containerd.service kubelet.service

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/lib/systemd/systemd-sysctl ` + sysctlFile + `

[Install]
WantedBy=multi-user.target
`
)

func swapPart(s Spec, f *Facts) Part {
	p := Part{Address: s.at("swap"), Fields: map[string]string{"swap": string(v1.SwapOff)}}
	if f.Container {
		p.Fields["swap"] = "left to the container's host"
		return p
	}
	var none rpc.None
	p.Setup, p.Verify, p.Teardown = steps(agent.DisableSwap.With(none)), steps(agent.CheckSwap.With(none)), steps(agent.RestoreSwap.With(none))
	return p
}

// ownSysctl reports whether a container has that setting to itself.
func ownSysctl(name string) bool { return strings.HasPrefix(agent.SysctlPath(name), "/proc/sys/net/") }

func (s Spec) kernelSettings() (modules []string, sysctls map[string]string) {
	sysctls = map[string]string{}
	if s.Cluster.InstallsKubernetes() {
		modules = []string{"overlay", "br_netfilter"}
		if s.Cluster.Kubernetes.CNI != v1.CNINone {
			modules = append(modules, "vxlan")
		}
		sysctls["net.ipv4.ip_forward"], sysctls["net.bridge.bridge-nf-call-iptables"] = "1", "1"
	}
	maps.Copy(sysctls, s.Node.Sysctls)
	return distinct(append(modules, s.Node.Modules...)), sysctls
}

func kernelPart(s Spec, f *Facts) Part {
	modules, sysctls := s.kernelSettings()
	p := Part{Address: s.at("kernel"), Fields: map[string]string{}}
	kernel := agent.Kernel{Sysctls: sysctls}
	if len(modules) > 0 {
		p.Needs = []engine.Address{s.at("packages"), s.at("dns"), s.at("proxy")}
	}
	if f.Container {
		// A container cannot set these. Check has refused any that the file names, so only Strake's own are dropped.
		maps.DeleteFunc(sysctls, func(name, _ string) bool { return !ownSysctl(name) })
	} else if len(modules) > 0 {
		p.Fields["modules"] = strings.Join(modules, " ")
		p.Packages = without([]string{"kmod"}, s.packages())
		p.Files = []File{{Path: "/etc/modules-load.d/strake.conf", Content: []byte(managed + strings.Join(modules, "\n") + "\n")}}
		kernel.Modules = modules
	}
	p.Setup, p.Verify = steps(agent.SetKernel.With(kernel)), steps(agent.CheckKernel.With(kernel))
	if len(sysctls) == 0 {
		return p
	}

	text := managed
	for _, name := range slices.Sorted(maps.Keys(sysctls)) {
		value := sysctls[name]
		p.Fields[name] = value
		text += name + " = " + value + "\n"
	}
	p.Files = append(p.Files, File{Path: sysctlFile, Content: []byte(text)})
	if f.Container {
		p.Files = append(p.Files, File{Path: "/etc/systemd/system/" + sysctlUnit, Content: []byte(sysctlUnitText)})
		p.Enable = []string{sysctlUnit}
	}
	return p
}
