package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/strake-k8s/strake/internal/cluster/connect"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube"
)

// isLaterMinor reports whether the version to is of a later minor version than from.
func isLaterMinor(from, to string) bool {
	have, errFrom := version.ParseGeneric(from)
	want, errTo := version.ParseGeneric(to)
	return errFrom == nil && errTo == nil && want.Minor() > have.Minor()
}

// withServers lends use a client for the API server of each of planes.
func (w *world) withServers(planes []*site, use func([]kube.Server) error) error {
	var servers []kube.Server
	for _, s := range planes {
		client, err := w.serverClient(s)
		if err != nil {
			return fmt.Errorf("%s: %w", s.node.Name, err)
		}
		defer client.Close()
		servers = append(servers, client.Server("the API server on "+s.node.Name))
	}
	return use(servers)
}

// observeRemovedAPIs asks the API servers that are to get a later minor version, if there are any, for what it removes.
func (w *world) observeRemovedAPIs(ctx context.Context) error {
	if w.api == nil {
		return nil
	}
	wanted := w.settings.Version()
	behind := filter(w.controlPlanes(), func(s *site) bool { return isLaterMinor(s.get().status.APIServerVersion, wanted) })
	return w.withServers(behind, func(servers []kube.Server) error {
		w.api.removedAPIs = w.client.RemovedAPIWarnings(ctx, servers, wanted)
		return ctx.Err()
	})
}

// managedRemovedAPIs returns the warnings of removed APIs for a platform's changes, if those upgrade the cluster.
func (c *Cluster) managedRemovedAPIs(ctx context.Context, resources []engine.Resource) []string {
	for _, r := range resources {
		i := slices.IndexFunc(r.Fields, func(f engine.Field) bool { return f.Path == "version" && isLaterMinor(f.From, f.To) })
		if i < 0 || r.Action != engine.Update || r.Address != engine.At("cluster", c.File.Name) {
			continue
		}
		wanted := r.Fields[i].To
		client, err := c.askManagedAPI(ctx)
		if err != nil {
			return []string{fmt.Sprintf("it is not known whether clients call APIs that Kubernetes %s removes: %v", wanted, err)}
		}
		defer client.Close()
		return kube.RemovedAPIWarnings(ctx, []kube.Server{{Name: "one of the platform's API servers", Client: client}}, wanted)
	}
	return nil
}

// maxKubeletLag is how many minor versions a kubelet may be behind the API servers.
const maxKubeletLag = 3

// refuseOldKubelets stops an upgrade that would leave a kubelet too far behind, as that of a node skipped for long.
func (p *planner) refuseOldKubelets() error {
	if p.api == nil || !p.upgrading() {
		return nil
	}
	want := version.MustParseGeneric(p.settings.Version())
	var old []string
	for name, node := range p.api.nodes {
		if have, err := version.ParseGeneric(node.KubeletVersion); err == nil && have.Minor()+maxKubeletLag < want.Minor() {
			old = append(old, name+" ("+node.KubeletVersion+")")
		}
	}
	if len(old) == 0 {
		return nil
	}
	slices.Sort(old)
	return fmt.Errorf("a kubelet may be at most %d minor versions behind the API servers, so %s would not work with Kubernetes %s. "+
		"Bring such a node to the cluster's present version first, or remove it", maxKubeletLag, firstFew(old), p.settings.Version())
}

// verify is kube.Client.Verify through each control plane's own API server.
func (w *world) verify(ctx context.Context, step *engine.Step, client connect.API, report func(kube.Check)) error {
	var silent []error
	for _, m := range filter(w.members, func(m *member) bool { return m.managed() && m.ControlPlane() }) {
		if away := m.site.get().away; away != nil {
			silent = append(silent, fmt.Errorf("the API server on %s was not checked, since its machine does not answer: %w", m.Name, away))
		}
	}
	return w.withServers(w.controlPlanes(), func(servers []kube.Server) error {
		return errors.Join(append(silent, client.Verify(ctx, step, w.profile.Busybox, report, servers...))...)
	})
}
