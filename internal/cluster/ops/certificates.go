package ops

import (
	"context"
	"slices"
	"time"

	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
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
	if err := r.awaitOtherServers(ctx, step, m); err != nil {
		return err
	}
	// The API may have come back since the plan, and then it has to stay.
	if !await {
		_, down := r.AskAPI(ctx)
		await = down == nil
	}
	err := r.runKubeadm(ctx, m, func(k node.Kubeadm) error { return k.RenewControlPlane(ctx) })
	if err != nil || !await {
		return err
	}
	return r.awaitControlPlane(ctx, step, m)
}

// otherServersTimeout bounds a renewal's wait for the control planes that are still restarting.
const otherServersTimeout = 90 * time.Second

// awaitOtherServers lets the other API servers come up before m's is restarted, if enough have certificates for etcd's
// quorum. One that stays down is no error, since new certificates may be what it lacks.
func (r *Runner) awaitOtherServers(ctx context.Context, step *engine.Step, m *model.Machine) error {
	expired := func(c kubeadm.Certificate) bool { return c.NotAfter.Before(time.Now()) }
	planes := r.ControlPlanes()
	var valid []*model.Machine
	for _, plane := range planes {
		status, err := r.Refresh(ctx, plane)
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(status.Certificates, expired) {
			valid = append(valid, plane)
		}
	}
	if len(valid) <= len(planes)/2 {
		return nil
	}
	limited, cancel := context.WithTimeout(ctx, otherServersTimeout)
	defer cancel()
	for _, other := range valid {
		if other != m {
			_ = r.awaitControlPlane(limited, step, other)
		}
	}
	return ctx.Err()
}
