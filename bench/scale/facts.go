package main

import (
	"fmt"
	"strings"

	"github.com/strake-k8s/strake/internal/node/stage"
	"github.com/strake-k8s/strake/internal/release/bundle"
)

// The bulk of a host's answer decides how much memory a plan takes, so these lists are as long as a server's.
var (
	basePackages = numbered(650, "installed\tlibrary-number-%[1]d\t\n") +
		numbered(100, "installed\tprovider-number-%[1]d\tinterface-%[1]d (= 1.0), virtual-%[1]d\n")
	modules = numbered(150, "/sys/module/module_%d\n")
	memory  = "MemTotal: 4000000 kB\n" + numbered(55, "Counter%d:        1234567 kB\n")
)

func numbered(count int, format string) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

// facts is what facts.sh and the sections print on a host that is as its records say.
func (h *host) facts(mark string) string {
	var out strings.Builder
	block := func(name, text string) { fmt.Fprintf(&out, "\n%s %s\n%s", mark, name, text) }
	block("os", "ID=debian\nVERSION_ID=\"13\"\n")
	block("hostname", h.id)
	block("machine-id", h.id)
	block("memory", memory)
	block("limits", "Max open files 1024 524288 files\n")
	block("arch", "x86_64\n")
	block("cores", "2\n")
	block("paths", "/run/systemd/system\n/etc/cloud/cloud.cfg.d\n"+modules)
	block("ipv4", "|-- "+h.address+"\n/32 host LOCAL\n")
	block("resolv", "nameserver 10.0.0.2\n")
	if h.owner != "" {
		block("owner", h.owner)
	}
	block("packages", basePackages)
	for _, name := range h.installed {
		fmt.Fprintf(&out, "installed\t%s\t\n", name)
	}
	var links, modes, hashes, names, units string
	for key, p := range h.parts {
		block("part "+key, p.text+"\n")
		for _, file := range p.Files {
			if file.Link != "" {
				links += file.Path + "\x00" + file.Link + "\x00"
				continue
			}
			modes += strings.Join([]string{file.Path, file.Mode, "root", "0", "root", "0", ""}, "\x00")
			hashes += file.SHA256 + "  " + file.Path + "\x00"
		}
		for _, unit := range p.Units {
			names += unit + "\x00"
			units += "Id=" + unit + "\nActiveState=active\nUnitFileState=enabled\nType=simple\nRemainAfterExit=no\nResult=success\n\n"
		}
	}
	block("links", links)
	block("modes", modes)
	block("hashes", hashes)
	block("unit-names", names)
	block("units", units)
	block("section kubeadm", h.status())
	block("section bundle", h.survey())
	block("section disks", "listed\n")
	block("end", "")
	return out.String()
}

// survey is what stage's survey.sh prints.
func (h *host) survey() string {
	if !h.staged {
		return ""
	}
	text := "staged " + version + "\ncontainerd\n"
	if r := h.fleet.profile.Runtime; h.hasRuntime {
		text += fmt.Sprintln("runtime", r.Containerd, r.Runc, r.CNIPlugins)
		for _, c := range r.Components() {
			text += "component " + c.Folder() + "\n"
		}
	}
	for _, name := range bundle.Binaries() {
		text += fmt.Sprintf("binary %s %s %s\n", version, h.fleet.profile.From, name)
	}
	for _, ref := range h.fleet.profile.Refs(true) {
		text += "image " + ref + "\n"
	}
	return text
}

// status is what kubeadm's status.sh prints.
func (h *host) status() string {
	if h.began == "" {
		return ""
	}
	if h.kubelet == "" {
		return "@@ began\n" + h.began + "\n"
	}
	api := h.fleet.api
	blocks := []string{
		"began\n" + h.began, "done", "enrolled", "kubelet-values\n" + h.kubelet, "kubelet-unit\nActiveState=active",
		"kubelet-link\n" + stage.Dir(version) + "/kubelet", "cert:ca\n" + api.cert, "cert:kubelet-client\n" + api.cert,
	}
	if h.controlPlane != "" {
		blocks = append(blocks, "controlplane-values\n"+h.controlPlane, "apiserver-manifest\nimage: kube-apiserver:v"+version,
			"admin\n"+api.kubeconfig(), "etcd-key\n"+api.key, "cert:etcd/ca\n"+api.cert, "cert:etcd/healthcheck-client\n"+api.cert)
	}
	return "@@ " + strings.Join(blocks, "\n@@ ") + "\n"
}
