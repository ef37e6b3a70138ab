package clustertest

import (
	"context"

	"github.com/strake-k8s/strake/internal/kube"
)

// SystemWorkloads has CoreDNS and kube-proxy running once they are installed, and each static pod as its machine runs it.
func (c apiClient) SystemWorkloads(ctx context.Context) (all []kube.SystemWorkload, err error) {
	err = c.get(ctx, "SystemWorkloads", func(o *objects) {
		all = nil
		if o.system != nil {
			all = []kube.SystemWorkload{
				{Kind: kube.KindDeployment, Name: "coredns", Wanted: 2, Available: 2},
				{Kind: kube.KindDaemonSet, Name: "kube-proxy", Wanted: int32(len(o.nodes)), Available: int32(len(o.nodes))},
			}
		}
		for _, m := range c.world.machines {
			for _, component := range components {
				if _, exists := m.pods[component]; !exists {
					continue
				}
				pod := kube.SystemWorkload{Kind: kube.KindStaticPod, Name: component + "-" + m.Node, Node: m.Node, Wanted: 1}
				if m.up(component) {
					pod.Available = 1
				}
				all = append(all, pod)
			}
		}
	})
	return all, err
}
