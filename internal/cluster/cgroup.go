package cluster

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/strake-k8s/strake/internal/node/kubeadm"
)

// lendsCgroupV1 reports whether the provider's machines share this computer's kernel, and that has cgroup v1.
func (c *Cluster) lendsCgroupV1() bool {
	if !c.Provider.Containers {
		return false
	}
	_, err := os.Stat("/sys/fs/cgroup/cgroup.controllers")
	return errors.Is(err, fs.ErrNotExist)
}

// hasCgroupV1 reports whether a machine is known to have cgroup v1. A cloud's new machine tells only once it has booted.
func (w *world) hasCgroupV1(s *site) bool {
	if v := s.get(); v.facts != nil {
		return v.status.CgroupV1
	}
	return w.newMachinesHaveCgroupV1
}

// judgeCgroups refuses the nodes whose kubelets the file would keep from starting, and warns of the others with cgroup v1
// that are about to join or be upgraded. founder is the machine that is to run `kubeadm init`, if any is.
func (p *planner) judgeCgroups(founder *site) error {
	refused := map[string][]string{}
	var warned []string
	for _, m := range filter(p.active(), func(m *member) bool { return m.site.get().away == nil && p.hasCgroupV1(m.site) }) {
		status := m.site.get().status
		if setting := p.settings.ForbidsCgroupV1(m.site == founder || status.RanInit); setting != "" {
			refused[setting] = append(refused[setting], m.Name)
		}
		p.cgroupJudged.Store(m.site, true)
		if !status.Joined() || status.Kubelet.Version() != p.settings.Version() {
			warned = append(warned, m.Name)
		}
	}
	var errs []error
	for setting, names := range refused {
		errs = append(errs, cgroupRefusal(setting, names...))
	}
	if len(warned) > 0 && p.settings.OverridesCgroupCheck(kubeadm.Node{CgroupV1: true}) {
		p.warnf("%s", cgroupWarning(warned...))
	}
	return errors.Join(errs...)
}

// judgeNewCgroup is judgeCgroups for a machine that did not exist when the plan was made.
func (w *world) judgeNewCgroup(s *site, founder bool) error {
	if _, judged := w.cgroupJudged.Load(s); judged || !s.get().status.CgroupV1 {
		return nil
	}
	if setting := w.settings.ForbidsCgroupV1(founder); setting != "" {
		return cgroupRefusal(setting, s.node.Name)
	}
	w.cgroupJudged.Store(s, true)
	if w.settings.OverridesCgroupCheck(kubeadm.Node{CgroupV1: true}) {
		w.note(cgroupWarning(s.node.Name))
	}
	return nil
}

func cgroupRefusal(setting string, nodes ...string) error {
	return fmt.Errorf("the kubelet would not start on %s: cgroup v1 is in use there, and %s is true. "+
		"Boot with cgroup v2, or take that setting out", strings.Join(nodes, ", "), setting)
}

func cgroupWarning(nodes ...string) string {
	return fmt.Sprintf("cgroup v1 is in use on %s, so the kubelet there gets failCgroupV1: false and kubeadm skips its SystemVerification. "+
		"Kubernetes is going to drop cgroup v1: boot with cgroup v2 (systemd.unified_cgroup_hierarchy=1)", strings.Join(nodes, ", "))
}
