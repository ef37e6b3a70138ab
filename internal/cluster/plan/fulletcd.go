package plan

import (
	"fmt"

	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/engine"
)

// fullEtcd plans the way back to writes, with steps that need none: a higher quota if the file has one, and a defragmentation.
func (p *planner) fullEtcd() error {
	wanted := p.Settings.ControlPlane()
	var hosts []engine.Address
	for _, n := range model.Filter(p.active(), func(n *model.Node) bool { return n.ControlPlane() }) {
		hosts = append(hosts, p.prepared(n)...)
	}
	p.schedule.hostTurns(p.active())
	p.schedule.await(hosts...)
	for _, m := range p.ControlPlanes() {
		have := m.Observed.Status.ControlPlane
		// A negative quota is no limit, and so the highest.
		if uint64(wanted.EtcdQuota()) <= uint64(have.EtcdQuota()) {
			continue
		}
		if err := p.FullEtcd.CanStop(m.Observed.Address); err != nil {
			return fmt.Errorf("etcd is full, and %s cannot be restarted with a higher quota: %w", m.Config.Name, err)
		}
		address := model.ControlPlaneAddress(m.Config.Name)
		p.add(model.Change{
			Address: address, Layer: engine.Kubernetes, Up: model.RaiseEtcdQuota{Machine: m},
			Diff: engine.Diff{
				Action: engine.Update, Reason: "etcd gets a higher quota", Fields: have.Changes(have.WithQuotaOf(wanted)), Disruption: "restarts etcd and the API server",
			},
		})
		p.schedule.turn(address)
	}
	room := engine.At("etcd", p.File.Name)
	p.add(model.Change{
		Address: room, Layer: engine.Kubernetes, After: p.schedule.last, Up: model.DefragmentEtcd{},
		Diff: engine.Diff{Action: engine.Update, Reason: "it is full", Disruption: "compacts etcd, and pauses each member in turn to defragment it"},
	})
	p.add(model.Change{
		Address: p.ClusterAddress(), Layer: engine.Kubernetes, After: []engine.Address{room}, Up: model.AwaitAPI{},
		Diff: engine.Diff{Action: engine.Update, Reason: "the API has to take writes again"},
	})
	return nil
}
