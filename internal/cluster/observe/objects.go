package observe

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/strake-k8s/strake/internal/cluster/connect"
	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/kube/drift"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
)

// ownObjects returns what Strake puts into the cluster beside kubeadm and the add-ons.
func (s *Session) ownObjects() drift.Wanted {
	toKubelets := slices.ContainsFunc(s.ControlPlanes(), func(m *model.Machine) bool { return s.State(m).Status.NeedsKubeletBinding() })
	return drift.Wanted{Own: kube.Rights(s.Agents(), toKubelets), DNSTag: s.Profile.DNSTag, OtherNetwork: !s.UsesVXLAN()}
}

// WantedObjects returns Strake's objects, and those that the kubeadm on a control plane makes of some settings.
func (s *Session) WantedObjects(ctx context.Context, m *model.Machine, settings *kubeadm.Settings) (drift.Wanted, error) {
	wanted := s.ownObjects()
	conn, err := s.Connect(ctx, m)
	if err != nil {
		return wanted, err
	}
	objects, err := conn.Kubeadm(settings, s.KubeadmNode(m)).Objects(ctx, s.State(m).Status.Credentials.CA)
	if err == nil {
		wanted.Kubeadms, wanted.Unpatched = objects.All, objects.Unpatched
	}
	return wanted, err
}

// readObjects goes on without kubeadm's objects if it cannot have them, since the plan may be the one that repairs kubeadm.
func (s *Session) readObjects(ctx context.Context, client connect.API) (model.Objects, error) {
	// The choice of built-in add-ons has changed the snapshot's settings, and not the session's.
	seen, settings := model.Objects{Wanted: s.ownObjects()}, s.Snapshot.Settings
	current := model.Filter(s.ControlPlanes(), func(m *model.Machine) bool { return s.State(m).Status.KubeletVersion == settings.Version() })
	if len(current) > 0 {
		seen.Wanted, seen.Err = s.WantedObjects(ctx, current[0], settings)
	}
	findings, err := client.FindDrift(ctx, seen.Wanted)
	for _, f := range findings {
		seen.Drifted = append(seen.Drifted, model.DriftedObject{
			Ref: f.Ref, Part: drift.PartOf(f.Ref), Missing: f.Missing, Unfinished: f.Unfinished, Restarts: f.Restarts, Fields: masked(f.Fields),
		})
	}
	return seen, err
}

func masked(fields []drift.Field) (shown []engine.Field) {
	for _, f := range fields {
		if f.Private {
			shown = append(shown, kubeadm.Values{f.Path: f.From}.Changes(kubeadm.Values{f.Path: f.To})...)
		} else {
			shown = append(shown, f.Field)
		}
	}
	return shown
}

// hasNoRights reports whether a read failed because the administrator may read nothing at all.
func hasNoRights(ctx context.Context, client connect.API, failure error) bool {
	if !apierrors.IsForbidden(failure) {
		return false
	}
	_, err := client.Marks(ctx)
	return apierrors.IsForbidden(err)
}

// ClientWith returns a client that logs in with another kubeconfig than the administrator's.
func (s *Session) ClientWith(kubeconfig []byte) (connect.API, error) {
	return s.env.Clients.API(connect.Target{Credentials: kubeadm.Credentials{Admin: kubeconfig}, Dial: s.dialAPI})
}
