package plan

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
)

// refuseImpossibleChanges stops a plan that asks of a running cluster what it cannot do.
func (p *planner) refuseImpossibleChanges() error {
	for _, m := range p.ControlPlanes() {
		if err := kubeadm.CheckImmutable(m.Observed.Status.ControlPlane.Changes(p.Settings.ControlPlane())); err != nil {
			return err
		}
	}
	for _, m := range p.Machines() {
		if status := m.Observed.Status; status.Done {
			if err := model.CheckSkew(m.Config.Name, status, p.Settings.Version()); err != nil {
				return err
			}
		}
	}
	if err := cmp.Or(p.CheckEtcd(), p.Settings.CheckEtcd(), p.refuseOldKubelets()); err != nil {
		return err
	}
	if !p.Upgrading() && !p.UpgradingEtcd() {
		return nil
	}
	// A control plane that joined halfway would have a kubelet or an etcd newer than the others.
	for _, n := range p.Nodes {
		switch {
		case !n.ControlPlane() && !n.HasOutgoingControlPlane():
		case n.Skipped():
			return fmt.Errorf("the control plane %s is skipped, so the cluster cannot be upgraded", n.Name)
		case len(n.Outgoing) > 0 || n.Phase() < model.Joined:
			return fmt.Errorf("this would upgrade the cluster and also add, remove or replace the control plane %s. "+
				"Change the control planes first, and then the version", n.Name)
		}
	}
	return nil
}

// maxKubeletLag is how many minor versions a kubelet may be behind the API servers.
const maxKubeletLag = 3

// refuseOldKubelets stops an upgrade that would leave a kubelet too far behind, as that of a node skipped for long.
func (p *planner) refuseOldKubelets() error {
	if p.API == nil || !p.Upgrading() {
		return nil
	}
	want := version.MustParseGeneric(p.Settings.Version())
	var old []string
	for name, node := range p.API.Nodes {
		if have, err := version.ParseGeneric(node.KubeletVersion); err == nil && have.Minor()+maxKubeletLag < want.Minor() {
			old = append(old, name+" ("+node.KubeletVersion+")")
		}
	}
	if len(old) == 0 {
		return nil
	}
	slices.Sort(old)
	return fmt.Errorf("a kubelet may be at most %d minor versions behind the API servers, so %s would not work with Kubernetes %s. "+
		"Bring such a node to the cluster's present version first, or remove it", maxKubeletLag, model.FirstFew(old), p.Settings.Version())
}
