package plan

import (
	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/engine"
)

// Defragment plans model.DefragmentEtcd for an etcd that has been read beside the snapshot.
func Defragment(snapshot *model.Snapshot, seen model.Etcd) (*Plan, error) {
	p := newPlanner(snapshot, Request{Until: engine.Addons})
	if err := seen.CanDefragment(); err != nil {
		return nil, err
	}
	if err := p.CheckRoomToDefragment(seen); err != nil {
		return nil, err
	}
	diff := engine.Diff{Action: engine.Update, Reason: "defragmentation was asked for", Disruption: "each member stops serving in its turn"}
	for _, member := range seen.Members {
		if status := seen.Status[member.PeerAddress]; seen.Healthy[member.ID] {
			diff.Fields = append(diff.Fields, engine.Field{Path: member.Name, From: model.EtcdUsage(status), To: model.Bytes(status.InUse) + " or less"})
		} else if !member.Learner {
			p.warnf("etcd on %s is not healthy, so it keeps its size. Run this again once it is back", member)
		}
	}
	if seen.Full() {
		diff.Reason = "etcd is full, and takes writes again if its data then fits"
	}
	p.add(model.Change{Address: engine.At("etcd", p.File.Name), Layer: engine.Kubernetes, Diff: diff, Up: model.DefragmentEtcd{}})
	return p.result()
}
