package plan

import (
	"fmt"
	"slices"
	"time"

	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
)

// expiryWarning is how long before a certificate's end a plan speaks of it.
const expiryWarning = 30 * 24 * time.Hour

func (p *planner) warnOfExpiry() {
	soon := model.Filter(p.Certificates(), func(cert model.Certificate) bool { return cert.NotAfter.Sub(p.Time) < expiryWarning })
	if len(soon) == 0 {
		return
	}
	first := slices.MinFunc(soon, func(a, b model.Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
	advice := "Run `strake certs renew`"
	if first.Authority {
		advice = "It is a CA, which Strake does not renew"
	}
	p.warnf("the certificate %s on %s expires on %s; %d in all expire within 30 days. %s",
		first.Name, first.Node, first.NotAfter.Format(time.DateOnly), len(soon), advice)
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
		return c.Name == "kubelet-client" && c.NotAfter.Sub(p.Time) < expiryWarning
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
