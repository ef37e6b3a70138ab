package ops

import (
	"context"

	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node"
)

func (r *Runner) renewKubelet(ctx context.Context, m *model.Machine) error {
	var pem []byte
	err := r.onControlPlane(ctx, func(k node.Kubeadm) (err error) {
		pem, err = k.IssueKubeletCertificate(ctx, m.Config.Name)
		return err
	})
	if err != nil {
		return err
	}
	return r.runKubeadm(ctx, m, func(k node.Kubeadm) error { return k.InstallKubeletCertificate(ctx, pem) })
}

func (r *Runner) renewControlPlane(ctx context.Context, step *engine.Step, m *model.Machine, await bool) error {
	err := r.runKubeadm(ctx, m, func(k node.Kubeadm) error { return k.RenewControlPlane(ctx) })
	if err != nil || !await {
		return err
	}
	return r.awaitControlPlane(ctx, step, m)
}
