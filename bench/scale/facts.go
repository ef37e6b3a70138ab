package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	hostagent "github.com/strake-k8s/strake/internal/node/host/agent"
	kubeadmagent "github.com/strake-k8s/strake/internal/node/kubeadm/agent"
	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/node/stage"
	stageagent "github.com/strake-k8s/strake/internal/node/stage/agent"
)

const arch = "amd64"

// The bulk of a host's answer decides how much memory a plan takes, so these lists are as long as a server's.
var (
	basePackages = numbered(950, "library-number-%d")
	paths        = append(numbered(150, "/sys/module/module_%d"), "/run/systemd/system", "/etc/cloud/cloud.cfg.d")
)

func numbered(count int, format string) []string {
	names := make([]string, count)
	for i := range names {
		names[i] = fmt.Sprintf(format, i)
	}
	return names
}

func (h *host) observe(ctx context.Context, call *rpc.Call, sections []rpc.Invocation) (hostagent.Facts, error) {
	f, err := h.facts()
	for _, section := range sections {
		if err == nil {
			f.Sections[section.Method], err = call.Invoke(ctx, section)
		}
	}
	return f, err
}

// facts are those of a host that is as its records say.
func (h *host) facts() (f hostagent.Facts, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	f = hostagent.Facts{
		Clock: time.Now(), System: "debian", Release: "13", Arch: arch, Hostname: h.id, MachineID: h.id,
		Memory: 4 << 30, Cores: 2, OpenFiles: "524288", Owner: h.owner, Paths: paths,
		Addresses: []hostagent.Address{{IP: netip.MustParseAddr(h.address), Device: "eth0"}},
		Resolvers: hostagent.Resolvers{Current: "nameserver 10.0.0.2\n"},
		Packages:  slices.Concat(basePackages, h.installed),
		Records:   map[string]json.RawMessage{}, Sections: map[string]json.RawMessage{},
		Files: map[string]hostagent.FileState{}, Units: map[string]hostagent.UnitState{},
	}
	root := [2]string{"root", "0"}
	for key, record := range h.parts {
		// strake-node leaves these out too.
		record.Verify, record.Check = nil, ""
		if f.Records[key], err = json.Marshal(record); err != nil {
			return f, err
		}
		for _, file := range record.Files {
			f.Files[file.Path] = hostagent.FileState{SHA256: file.SHA256, Mode: file.Mode, Link: file.Link, User: root, Group: root}
		}
		for _, unit := range record.Units {
			f.Units[unit] = hostagent.UnitState{Active: true, Enabled: true}
		}
	}
	return f, nil
}

// components returns the folders of the bundle's runtime.
func (f *fleet) components() (folders []string) {
	for _, c := range f.profile.Runtime.Components() {
		folders = append(folders, c.Folder())
	}
	return folders
}

func (h *host) survey(request stageagent.SurveyRequest) (inventory stageagent.Inventory) {
	if !h.staged {
		return inventory
	}
	profile, sources := h.fleet.profile, map[string]string{}
	for _, name := range request.Binaries {
		sources[name] = string(profile.From)
	}
	inventory.Versions = map[string]stageagent.Version{version: {Staged: true, Sources: sources}}
	inventory.Running, inventory.Images = true, profile.Refs(true)
	if r := profile.Runtime; h.hasRuntime {
		inventory.Runtime, inventory.Components = strings.Join([]string{r.Containerd, r.Runc, r.CNIPlugins}, " "), h.fleet.components()
	}
	return inventory
}

func (h *host) status(rpc.None) kubeadmagent.Report {
	if h.joined.Kubelet == "" {
		return kubeadmagent.Report{Began: h.began}
	}
	api, expiry := h.fleet.api, time.Now().AddDate(1, 0, 0)
	report := kubeadmagent.Report{
		Began: h.began, Done: true, HasKubeconfig: true, Record: h.joined,
		KubeletActive: true, KubeletPath: stage.Dir(version) + "/kubelet",
		Certificates: []kubeadmagent.Certificate{{Name: "ca", NotAfter: expiry, Authority: true}, {Name: "kubelet-client", NotAfter: expiry}},
		Credentials:  kubeadmagent.Credentials{CA: []byte(api.cert)},
	}
	if h.joined.ControlPlane != "" {
		report.APIServerImage = "kube-apiserver:v" + version
		report.Credentials = kubeadmagent.Credentials{
			Admin: []byte(api.kubeconfig()), CA: []byte(api.cert), EtcdCA: []byte(api.cert), EtcdCert: []byte(api.cert), EtcdKey: []byte(api.key),
		}
	}
	return report
}
