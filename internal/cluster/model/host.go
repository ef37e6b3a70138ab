package model

import (
	"cmp"
	"errors"
	"fmt"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/apiaddress"
	"github.com/strake-k8s/strake/internal/node/approver"
	"github.com/strake-k8s/strake/internal/node/backup"
	"github.com/strake-k8s/strake/internal/node/disk"
	"github.com/strake-k8s/strake/internal/node/ecr"
	"github.com/strake-k8s/strake/internal/node/host"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
	"github.com/strake-k8s/strake/internal/node/podnet"
	"github.com/strake-k8s/strake/internal/node/stage"
	"github.com/strake-k8s/strake/internal/release/bundle"
)

// HostSpec says what a machine, as it is known now, is to be.
func (v View) HostSpec(m *Machine, book AddressBook) host.Spec {
	known, node, k := v.State(m), m.Config, v.File.Kubernetes
	spec := host.Spec{
		Cluster: v.File, Node: node, Address: known.Address, Peers: book.Peers, Pause: v.Profile.Pause,
		Packages: disk.Packages(node), Runtime: v.RuntimeOf(known).Now,
	}
	if v.File.Bundle.Path != "" {
		spec.Repository = stage.Repository(v.Bundles)
	}
	if v.File.InstallsKubernetes() {
		spec.NoProxy = []string{k.PodCIDR, k.ServiceCIDR}
		spec.Extra = []host.Part{kubeadm.KubeletPart(node.Name), kubeadm.ProxyPart(node.Name, book.ControlPlanes)}
		if k.CNI == v1.CNIVXLAN {
			spec.Extra = append(spec.Extra, podnet.Part(node.Name, known.Address, k))
		}
		if v.File.Provider.EC2 != nil {
			spec.Extra = append(spec.Extra, ecr.Part(node.Name))
		}
		if node.ControlPlane() && v.HasAPIAddress() {
			spec.Extra = append(spec.Extra, apiaddress.Part(node.Name, known.Address, v.APIAddress()))
		}
		if node.ControlPlane() && v.Settings.ServingCertificates {
			spec.Extra = append(spec.Extra, approver.Part(node.Name))
		}
		if node.ControlPlane() && v.File.Backup.Schedule != "" {
			spec.Extra = append(spec.Extra, backup.Part(v.File, node, v.ID))
		}
	}
	return spec
}

// HostItems compares a machine, as it is known now, with its node. If only is set, other items may be missing.
func (v View) HostItems(m *Machine, book AddressBook, only engine.Address) ([]host.Item, error) {
	known, node, spec := v.State(m), m.Config, v.HostSpec(m, book)
	spec.Only = only
	items, err := host.Items(spec, known.Facts)
	if err == nil && only == "" {
		err = checkSwitch(spec, known, v.RuntimeOf(known))
	}
	for i, item := range items {
		showTakeover(&items[i], known, spec.Runtime)
		if v.ResumesSwitch(m, item.Address) {
			items[i].Action, items[i].Reason, items[i].Disruption = engine.Update, "the last apply did not finish switching it", RestartsAllPods
		}
		// Nothing that runs notices the end of the schedule.
		if item.Address.Kind() == "backup" {
			items[i].Disruption = ""
		}
	}
	if node.ControlPlane() && v.File.BackupsUseKey() {
		items = append(items, backup.KeyItem(node.Name, known.Facts, v.BackupKey()))
	}
	if v.File.InstallsKubernetes() {
		items = stage.Add(items, stage.Spec{
			Node: node, Profile: v.Profile, Store: v.Bundles, Transfer: v.File.Bundle.Transfer,
			WithRuntime: v.Profile.Runtime.Bundled() && v.RuntimeOf(known).Next == v.Profile.Runtime,
		}, known.Facts)
	}
	disks, diskErr := disk.Items(disk.Spec{Cluster: v.File.Name, Node: node, Attached: known.Instance.Disks}, known.Facts)
	return append(items, disks...), errors.Join(err, diskErr)
}

// RuntimeChoice says which container runtime a node is to have. The hosts layer keeps up Now. If Next differs, the node
// switches to it in its own turn, after a drain or a reset.
type RuntimeChoice struct{ Now, Next host.Runtime }

// Switches reports whether the node is to get another runtime.
func (v RuntimeChoice) Switches() bool { return v.Now != v.Next }

// RuntimeOf chooses the runtime of a machine.
func (v View) RuntimeOf(known State) RuntimeChoice {
	installed := stage.InstalledRuntime(known.Facts)
	have, pinned := installed.Runtime, v.Profile.Runtime
	switch {
	case pinned.Downgrades(have) || host.OlderVersion(pinned.Containerd, installed.Packaged):
		// An older containerd may not read a newer one's store.
		return RuntimeChoice{have, have}
	case !known.Status.Began:
		return RuntimeChoice{pinned, pinned}
	case !have.Bundled() && known.Status.Joined() && cmp.Or(known.Status.KubeletVersion, known.Status.Kubelet.Version()) == v.Profile.Version:
		// Leaving the distribution's runtime waits for an upgrade, which drains the node anyway.
		return RuntimeChoice{have, have}
	}
	return RuntimeChoice{have, pinned}
}

// showTakeover adds to a new node's runtime item that the host's packaged containerd gives way to the bundle's.
func showTakeover(item *host.Item, known State, to host.Runtime) {
	installed := stage.InstalledRuntime(known.Facts)
	if item.Address.Kind() != "runtime" || !to.Bundled() || installed.Packaged == "" {
		return
	}
	for i, field := range item.Fields {
		if field.Path == host.Containerd {
			item.Fields[i].From = "the distribution's " + installed.Packaged
		}
	}
	if installed.Running {
		item.Disruption = "replaces the running containerd, also for any other program that uses it"
	}
}

// checkSwitch refuses a file that only the node's next runtime conflicts with, which apply would find after the drain.
func checkSwitch(spec host.Spec, known State, choice RuntimeChoice) error {
	if !choice.Switches() {
		return nil
	}
	spec.Runtime = choice.Next
	if _, err := host.Items(spec, known.Facts); err != nil {
		return fmt.Errorf("cannot switch to containerd %s: %w", choice.Next.Containerd, err)
	}
	return nil
}

// RestartsAllPods is the disruption of a switch of runtime.
const RestartsAllPods = "restarts every pod on the node"

// ResumesSwitch reports whether an item finishes a switch that an earlier apply began. That is done in the hosts layer,
// which needs no API: the API server may be among the pods that were stopped.
func (v View) ResumesSwitch(m *Machine, item engine.Address) bool {
	if item.Kind() != "runtime" {
		return false
	}
	known := v.State(m)
	return known.Status.Joined() && stage.InstalledRuntime(known.Facts).Switching
}

// RunningSource returns the source of what the nodes that were read run, or nothing if none tells.
func (v View) RunningSource() v1.Source {
	for _, m := range v.ControlPlanes() {
		if from := bundle.SourceOf(v.State(m).Status.ControlPlane.ImageRepository()); from != "" {
			return from
		}
	}
	// The file may name another repository, and a cluster may have lost its control planes.
	for _, m := range v.Machines() {
		if known := v.State(m); known.Facts != nil {
			if from := stage.KubeletSource(known.Facts, known.Status.KubeletVersion); from != "" {
				return from
			}
		}
	}
	return ""
}

// SourceIsUnknown reports whether the bundle that was described is only a guess.
func (v View) SourceIsUnknown() bool {
	return v.File.InstallsKubernetes() && v.File.Bundle.From == "" && v.File.Bundle.Path == ""
}
