package upcloud

import (
	"context"
	"fmt"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/upcloud/client"
)

// The labels in which UpCloud's controller and CSI driver put the cluster's id. What they make lacks clusterLabel, so it
// is never taken for something that the file asks for.
const (
	controllerLabel = "ccm_cluster_id"
	driverLabel     = "strake-csi-cluster"
)

// leftovers are what the cluster's Kubernetes has made in the account. They are read only for a destroy.
type leftovers struct {
	balancers []client.Balancer
	volumes   []client.Storage
}

func (u *upcloud) madeByController(b client.Balancer) bool {
	return b.Labels.Get(controllerLabel) == u.Owner.ID
}

func (u *upcloud) readLeftovers(ctx context.Context) (leftovers, error) {
	balancers, err := u.api.Balancers(ctx, client.Label{Key: controllerLabel, Value: u.Owner.ID})
	if err != nil {
		return leftovers{}, err
	}
	volumes, err := u.api.Storages(ctx, client.Label{Key: driverLabel, Value: u.Owner.ID})
	return leftovers{
		// A deletion must not rest on how loosely the API matches a label.
		balancers: only(balancers, u.madeByController),
		volumes:   only(volumes, func(s client.Storage) bool { return s.Labels.Get(driverLabel) == u.Owner.ID }),
	}, err
}

// leftoverResources deletes the load balancers of Services. While a skipped node stays, so do they.
func (u *upcloud) leftoverResources(request provider.Request) (resources []engine.Resource) {
	if !request.NothingStays() {
		return nil
	}
	// A controller that still ran would make them again.
	var controlPlanes []engine.Address
	for _, s := range u.sortedServers() {
		if m := s.machine(nil); m.ControlPlane {
			controlPlanes = append(controlPlanes, provider.MachineAddress(m.Node))
		}
	}
	for _, b := range u.left.balancers {
		resources = append(resources, engine.Resource{
			Address: engine.At("kubernetes-load-balancer", b.Name), Layer: engine.Infrastructure, Identity: b.UUID,
			Needs: []engine.Address{u.networkAddress()}, After: controlPlanes,
			Diff: engine.Diff{Action: engine.Delete, Reason: "Kubernetes made it", Disruption: "its address is lost", Destructive: true},
			Down: func(ctx context.Context, step *engine.Step) error { return u.removeBalancer(ctx, step, b.UUID) },
		})
	}
	return resources
}

func (u *upcloud) keptLeftovers(request provider.Request) (kept []string) {
	for _, volume := range u.left.volumes {
		kept = append(kept, fmt.Sprintf("the volume %s (%s, %s), which Kubernetes made", volume.UUID, volume.Title, showGi(volume.Size)))
	}
	if !request.NothingStays() {
		for _, b := range u.left.balancers {
			kept = append(kept, fmt.Sprintf("the load balancer %s (%s), which Kubernetes made, since some nodes stay", b.Name, b.UUID))
		}
	}
	return kept
}
