package model

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
)

// Traits returns what kubeadm's settings depend on beside the file. A new cluster gets today's defaults. One that runs
// keeps what its nodes show, since a change would restart them.
func (v View) Traits() kubeadm.Traits {
	joined := Filter(v.Machines(), func(m *Machine) bool { return v.State(m).Status.Done })
	certified := Filter(joined, func(m *Machine) bool { return v.State(m).Status.Kubelet.HasServingCertificates() })
	traits := kubeadm.Traits{Containers: v.Containers, APIAddress: v.APIAddress(), Audits: v.wantsAudit()}
	// The flag stays until no Secret needs a key.
	traits.Encrypts = v.WantsEncryption() || v.needsKeys() && !kubeadm.HasOwnEncryption(v.File)
	traits.ServingCertificates = *cmp.Or(v.File.ServingCertificates(), new(len(joined) == 0 || len(certified) > 0 || v.File.Wants(config.Metrics)))
	planes := v.ControlPlanes()
	traits.VerifiesKubelets = traits.ServingCertificates && (len(planes) == 0 && len(certified) == len(joined) ||
		slices.ContainsFunc(planes, func(m *Machine) bool { return v.State(m).Status.ControlPlane.VerifiesKubelets() }))
	return traits
}

// HasAPIAddress reports whether an address moves between the control planes, also if it is not known yet.
func (v View) HasAPIAddress() bool {
	if v.File.APIAddress().IsValid() {
		return true
	}
	// What was observed decides, so that the answer holds throughout an apply.
	observed := v.View()
	planes, spare := observed.ControlPlanes(), observed.spare()
	return v.SpareAddresses && (len(planes) == 0 || len(spare) > 0 &&
		slices.ContainsFunc(planes, func(m *Machine) bool { return m.Observed.Status.ControlPlane.Certifies(spare[0]) }))
}

// APIAddress returns that address. It is not valid if there is none, or until a control plane's machine exists.
func (v View) APIAddress() netip.Addr {
	if spare := v.spare(); len(spare) > 0 && !v.File.APIAddress().IsValid() && v.HasAPIAddress() {
		return spare[0]
	}
	return v.File.APIAddress()
}

// SpareForServices returns the addresses that Services get where the file names none. The first spare one is the API's.
func (v View) SpareForServices() []netip.Addr {
	spare := v.spare()
	return spare[min(1, len(spare)):]
}

func (v View) spare() []netip.Addr {
	for _, m := range v.WellKnownMachines() {
		if spare := v.State(m).Instance.Spare; len(spare) > 0 {
			return spare
		}
	}
	return nil
}

// Agents returns those of strake-node's daemons that call this cluster's API.
func (v View) Agents() (agents []kube.Agent) {
	if v.UsesVXLAN() {
		agents = append(agents, kube.PodNetworkAgent)
	}
	if v.HasAPIAddress() {
		agents = append(agents, kube.AddressAgent)
	}
	if v.Settings.ServingCertificates {
		agents = append(agents, kube.ApproverAgent)
	}
	return agents
}
