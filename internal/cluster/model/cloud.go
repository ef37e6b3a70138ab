package model

import (
	"maps"

	corev1 "k8s.io/api/core/v1"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/node/ecr"
	"github.com/strake-k8s/strake/internal/provider"
)

// placementLabels are those that a cloud's controller would set. With them a node has them before that runs, or without it.
func placementLabels(p provider.Placement) map[string]string {
	labels := map[string]string{corev1.LabelTopologyRegion: p.Region, corev1.LabelTopologyZone: p.Zone, corev1.LabelInstanceTypeStable: p.Type}
	maps.DeleteFunc(labels, func(_, value string) bool { return value == "" })
	return labels
}

// cloudKubeletArgs returns the flags that tell a kubelet of its cloud. One that joined without them is restarted for
// them only when an add-on needs that.
func (v View) cloudKubeletArgs(m *Machine) map[string]string {
	id, status := v.State(m).Instance.ProviderID, m.Observed.Status
	needed := v.File.Wants(config.LoadBalancer) || v.File.Wants(config.Storage)
	if id == "" || status.Joined() && !status.Kubelet.HasProviderID() && !needed {
		return nil
	}
	args := map[string]string{"provider-id": id}
	if v.File.Wants(config.LoadBalancer) {
		args["cloud-provider"] = "external"
	}
	if v.File.Provider.EC2 != nil {
		maps.Copy(args, ecr.KubeletArgs())
	}
	return args
}
