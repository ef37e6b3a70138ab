package plan

import (
	"errors"
	"maps"
	"slices"

	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
)

// checkCgroups refuses the nodes whose kubelets the file would keep from starting, and warns of the others with cgroup v1
// that are about to join or be upgraded. first is the machine that is to run `kubeadm init`, if any is.
func (p *planner) checkCgroups(first *model.Machine) error {
	refused := map[string][]string{}
	var warned []string
	for _, n := range model.Filter(p.active(), func(n *model.Node) bool { return n.Current.Observed.Unreachable == nil && p.HasCgroupV1(n.Current) }) {
		status := n.Current.Observed.Status
		if setting := p.Settings.ForbidsCgroupV1(n.Current == first || status.RanInit); setting != "" {
			refused[setting] = append(refused[setting], n.Name)
		}
		if !status.Joined() || status.Kubelet.Version() != p.Settings.Version() {
			warned = append(warned, n.Name)
		}
	}
	var errs []error
	for _, setting := range slices.Sorted(maps.Keys(refused)) {
		errs = append(errs, model.CgroupRefusal(setting, refused[setting]...))
	}
	if len(warned) > 0 && p.Settings.OverridesCgroupCheck(kubeadm.Node{CgroupV1: true}) {
		p.warnf("%s", model.CgroupWarning(warned...))
	}
	return errors.Join(errs...)
}
