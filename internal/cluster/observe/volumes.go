package observe

import (
	"context"

	"github.com/strake-k8s/strake/internal/cluster/connect"
	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/provider"
)

// glimpseLocalVolumes asks the API for a destroy, which reads no host and must work on a broken cluster. It waits only
// briefly, learns nothing else, and returns nil if there is no answer.
func (s *Session) glimpseLocalVolumes(ctx context.Context) map[string][]kube.LocalVolume {
	ctx, cancel := context.WithTimeout(ctx, connect.AskTimeout)
	defer cancel()
	aside := NewSession(s.env, s.Snapshot)
	defer s.env.Access.UseBastions(s.bastion)
	for _, m := range model.Filter(s.WellKnownMachines(), func(m *model.Machine) bool { return m.Config.ControlPlane() }) {
		machine := m.Observed.Instance
		if machine.Status != provider.Running || !s.env.Machines.HostKeyRotated(machine) || aside.Read(ctx, m) != nil {
			continue
		}
		client, err := aside.AskAPI(ctx)
		if err != nil {
			continue
		}
		volumes, _ := client.LocalVolumes(ctx)
		client.Close()
		return volumes
	}
	return nil
}
