package cluster

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
)

// expiryWarning is how long before a certificate's end a plan speaks of it.
const expiryWarning = 30 * 24 * time.Hour

// Certificate is one certificate on one node.
type Certificate struct {
	Node string `json:"node"`
	kubeadm.Certificate
}

func (w *world) certificates() []Certificate {
	all := []Certificate{}
	for _, s := range w.sites() {
		for _, certificate := range s.get().status.Certificates {
			// Every node has a copy of the cluster's CA.
			if s.node.ControlPlane() || !certificate.Authority {
				all = append(all, Certificate{Node: s.node.Name, Certificate: certificate})
			}
		}
	}
	return all
}

// caFingerprint tells this cluster from another made on the same machines.
func (w *world) caFingerprint() string {
	planes := w.controlPlanes()
	if len(planes) == 0 {
		return ""
	}
	return fmt.Sprintf("%x", sha256.Sum256(planes[0].get().status.Credentials.CA))
}

func (p *planner) warnOfExpiry() {
	soon := filter(p.certificates(), func(c Certificate) bool { return time.Until(c.NotAfter) < expiryWarning })
	if len(soon) == 0 {
		return
	}
	first := slices.MinFunc(soon, func(a, b Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
	advice := "Run `strake certs renew`"
	if first.Authority {
		advice = "It is a CA, which Strake does not renew"
	}
	p.warnf("the certificate %s on %s ends on %s; %d in all end within 30 days. %s",
		first.Name, first.Node, first.NotAfter.Format(time.DateOnly), len(soon), advice)
}

// refuseExpired names the cause that waiting for the API would not.
func (p *planner) refuseExpired() error {
	for _, c := range p.certificates() {
		if c.NotAfter.Before(time.Now()) {
			return fmt.Errorf("the API does not answer, and the certificate %s on %s ended on %s. Run `strake certs renew`",
				c.Name, c.Node, c.NotAfter.Format(time.DateOnly))
		}
	}
	return nil
}

// CertificateReport lists the certificates of every node that answers.
type CertificateReport struct {
	FormatVersion int           `json:"formatVersion"`
	Cluster       string        `json:"cluster"`
	Certificates  []Certificate `json:"certificates"`
	// Silent are the nodes that do not answer.
	Silent []string `json:"silent,omitempty"`
}

// Certificates reads the certificates from the nodes' files. It needs no API.
func (c *Cluster) Certificates(ctx context.Context) (*CertificateReport, error) {
	w, err := c.lookAtKubernetes(ctx)
	if err != nil {
		return nil, err
	}
	report := &CertificateReport{FormatVersion: reportFormatVersion, Cluster: c.File.Name, Certificates: w.certificates()}
	for _, s := range filter(w.sites(), func(s *site) bool { return s.get().away != nil }) {
		report.Silent = append(report.Silent, s.node.Name)
	}
	return report, nil
}

// PlanRenewal plans new certificates for every control plane, and for each kubelet that has not renewed its own in
// time. It needs no API, so it works after they have expired.
func (c *Cluster) PlanRenewal(ctx context.Context) (*Plan, error) {
	w, err := c.lookAtKubernetes(ctx)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(c.refuseForeign(), w.refuseStaleState()); err != nil {
		return nil, err
	}
	_, down := w.askAPI(ctx)
	p := w.newPlanner(engine.Addons)
	for _, s := range w.sites() {
		if away := s.get().away; away != nil {
			p.warnf("%s keeps its certificates: %v", s.node.Name, away)
		}
		if slices.ContainsFunc(s.get().status.Certificates, kubeletExpires) {
			p.add(engine.Resource{
				Address: engine.At("kubelet-certificate", s.node.Name), Layer: engine.Kubernetes,
				Diff: engine.Diff{Action: engine.Update, Reason: "the kubelet has not renewed it", Disruption: "restarts the kubelet"},
				Up:   func(ctx context.Context, _ *engine.Step) error { return w.renewKubelet(ctx, s) },
			})
		}
	}
	// A kubelet without a certificate exits, and then restarts no pod, so the kubelets come first.
	order := p.newTurns()
	order.inLanes(w.members, func(m *member) { order.turn(engine.At("kubelet-certificate", m.Name)) })
	for _, s := range w.controlPlanes() {
		address := engine.At("certificates", s.node.Name)
		p.add(engine.Resource{
			Address: address, Layer: engine.Kubernetes,
			Diff: engine.Diff{Action: engine.Update, Reason: "renewal was asked for", Disruption: "restarts the control plane's pods"},
			Up: func(ctx context.Context, step *engine.Step) error {
				// With expired certificates, none serves until a quorum has new ones.
				return w.renewControlPlane(ctx, step, s, down == nil)
			},
		})
		order.turn(address)
	}
	p.add(engine.Resource{
		Address: w.clusterAddress(), Layer: engine.Kubernetes, After: order.last,
		Diff: engine.Diff{Action: engine.Update, Reason: "every API server has to serve again"},
		Up: func(ctx context.Context, step *engine.Step) error {
			return each(ctx, w.controlPlanes(), func(ctx context.Context, s *site) error { return w.awaitControlPlane(ctx, step, s) })
		},
	})
	return p.result(func() error { return nil })
}

func kubeletExpires(c kubeadm.Certificate) bool {
	return c.Name == "kubelet-client" && time.Until(c.NotAfter) < expiryWarning
}

func (w *world) renewKubelet(ctx context.Context, s *site) error {
	var pem []byte
	err := w.onControlPlane(ctx, func(m node.Kubeadm) (err error) {
		pem, err = m.IssueKubeletCertificate(ctx, s.node.Name)
		return err
	})
	if err != nil {
		return err
	}
	return w.onMachine(ctx, s, func(m node.Kubeadm) error { return m.InstallKubeletCertificate(ctx, pem) })
}

func (w *world) renewControlPlane(ctx context.Context, step *engine.Step, s *site, await bool) error {
	err := w.onMachine(ctx, s, func(m node.Kubeadm) error { return m.RenewControlPlane(ctx) })
	if err != nil || !await {
		return err
	}
	return w.awaitControlPlane(ctx, step, s)
}
