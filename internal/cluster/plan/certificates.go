package plan

import (
	"fmt"
	"slices"
	"time"

	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
)

func (p *planner) warnOfExpiry() {
	if warning := p.ExpiryWarning(); warning != "" {
		p.warnf("%s", warning)
	}
}

// refuseExpired names the cause that waiting for the API would not.
func (p *planner) refuseExpired() error {
	for _, cert := range p.Certificates() {
		if cert.NotAfter.Before(p.Time) {
			return fmt.Errorf("the API does not answer, and the certificate %s on %s expired on %s. Run `strake certs renew`",
				cert.Name, cert.Node, cert.NotAfter.Format(time.DateOnly))
		}
	}
	return nil
}

func kubeletCertificateAddress(node string) engine.Address {
	return engine.At("kubelet-certificate", node)
}
func certificatesAddress(node string) engine.Address { return engine.At("certificates", node) }

// Renewal plans new certificates for every control plane, and for each kubelet that has not renewed its own in time.
func Renewal(snapshot *model.Snapshot) (*Plan, error) {
	p := newPlanner(snapshot, Request{Until: engine.Addons})
	expires := func(c kubeadm.Certificate) bool {
		return c.Name == "kubelet-client" && c.NotAfter.Sub(p.Time) < model.ExpiresSoon
	}
	for _, m := range p.Machines() {
		if err := m.Observed.Unreachable; err != nil {
			p.warnf("%s keeps its certificates: %v", m.Config.Name, err)
		}
		if slices.ContainsFunc(m.Observed.Status.Certificates, expires) {
			p.add(model.Change{
				Address: kubeletCertificateAddress(m.Config.Name), Layer: engine.Kubernetes, Up: model.RenewKubelet{Machine: m},
				Diff: engine.Diff{Action: engine.Update, Reason: "the kubelet has not renewed it", Disruption: "restarts the kubelet"},
			})
		}
	}
	for _, m := range p.ControlPlanes() {
		p.add(model.Change{
			Address: certificatesAddress(m.Config.Name), Layer: engine.Kubernetes,
			Diff: engine.Diff{Action: engine.Update, Reason: "renewal was asked for", Disruption: "restarts the control plane's pods"},
			// With expired certificates, none serves until a quorum has new ones.
			Up: model.RenewControlPlane{Machine: m, Await: p.APIErr == nil},
		})
	}
	p.schedule.renewals()
	p.add(model.Change{
		Address: p.ClusterAddress(), Layer: engine.Kubernetes, After: p.schedule.last, Up: model.AwaitControlPlanes{},
		Diff: engine.Diff{Action: engine.Update, Reason: "every API server has to serve again"},
	})
	return p.result()
}
