package clustertest

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube/addon/object"
	"github.com/strake-k8s/strake/internal/kube/drift"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
)

// Objects returns one that stands for kube-proxy and CoreDNS, with their settings in it.
func (k fakeKubeadm) Objects(context.Context, []byte) (kubeadm.Objects, error) {
	system := &unstructured.Unstructured{Object: map[string]any{"kind": "DaemonSet", "settings": k.settings.System().String()}}
	system.SetName("kube-proxy")
	return kubeadm.Objects{All: []object.Object{{Unstructured: system}}}, k.read(k.name("Objects"), k.on(k.needKubeadm))
}

func (c apiClient) RepairDrift(ctx context.Context, wanted drift.Wanted, which func(object.Ref) bool) error {
	return c.put(ctx, "RepairDrift", func(o *objects) {
		for _, system := range wanted.Kubeadms {
			if settings, _ := system.Object["settings"].(string); which(system.Ref()) {
				o.system = kubeadm.ParseValues(settings)
				c.world.checkSkew("kube-proxy", o.system.Version(), c.world.serving())
			}
		}
	})
}

// Nobody edits the fake's objects.

func (apiClient) FindDrift(context.Context, drift.Wanted) ([]drift.Finding, error) { return nil, nil }
func (apiClient) AwaitParts(context.Context, *engine.Step, []drift.Part) error     { return errUnsupported }
func (fakeKubeadm) IssueSuperuser(context.Context) ([]byte, error)                 { return nil, errUnsupported }
