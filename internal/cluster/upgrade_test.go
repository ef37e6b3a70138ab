package cluster

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube/etcd"
	"github.com/strake-k8s/strake/internal/testenv"
)

func haWith(kubernetes string) string { return strings.Replace(ha(), v134, kubernetes, 1) }

func (s *scene) warningsWith(text, word string) []string {
	s.t.Helper()
	p, err := s.compare(text, Request{})
	must(s.t, err)
	return filter(p.warnings, func(warning string) bool { return strings.Contains(warning, word) })
}

func TestCgroupV1IsDecidedForEachNode(t *testing.T) {
	s := running(t, ha())
	s.views["c2"].status.CgroupV1, s.views["b"].status.CgroupV1 = true, true
	s.expect(ha())
	if got := s.warningsWith(ha(), "cgroup"); got != nil {
		t.Errorf("an empty plan warns: %q", got)
	}

	next := haWith("version: 1.35.4")
	if got := s.warningsWith(next, "cgroup"); len(got) != 1 || !strings.Contains(got[0], "in use on b, c2, so") {
		t.Errorf("the upgrade warns: %q", got)
	}
	p, err := s.compare(next, Request{})
	must(t, err)
	for node, want := range map[string]bool{"c1": false, "c2": true, "a": false, "b": true} {
		if fields := p.byAddress[nodeAddress(node)].Fields; slices.Contains(fields, engine.Field{Path: "kubeletExtraArgs.fail-cgroupv1", To: "false"}) != want {
			t.Errorf("%s gets %v", node, fields)
		}
	}
	s.refuses(haWith("version: 1.35.4, kubeadm: {kubelet: {failCgroupV1: true}}"), Request{}, "would not start on b, c2")
	s.refuses(haWith("version: 1.35.4, kubeadm: {join: {nodeRegistration: {kubeletExtraArgs: [{name: fail-cgroupv1, value: 'true'}]}}}"),
		Request{}, "fail-cgroupv1 in kubernetes.kubeadm.join")

	done := running(t, next)
	done.views["b"].status.CgroupV1 = true
	// A node that has been booted into cgroup v1 is repaired.
	done.expect(next, "update node/b")
	done.views["b"].status.Kubelet["kubeletExtraArgs.fail-cgroupv1"] = "false"
	done.expect(next)
	if got := done.warningsWith(next, "cgroup"); got != nil {
		t.Errorf("an empty plan warns: %q", got)
	}
}

func TestCgroupV1OfMachinesThatDoNotExistYet(t *testing.T) {
	plan := func(text string, known bool) (*planner, error) {
		w := empty(t).open(text)
		members, err := w.match(nil, nil)
		must(t, err)
		w.setMembers(members)
		w.newMachinesHaveCgroupV1 = known
		p := w.newPlanner(engine.Addons)
		return p, p.compare()
	}
	plain, forbidding := haWith("version: 1.37.2"), haWith("version: 1.37.2, kubeadm: {kubelet: {failCgroupV1: true}}")
	p, err := plan(plain, true)
	if must(t, err); !slices.Contains(p.warnings, cgroupWarning("a", "b", "c1", "c2", "c3")) {
		t.Errorf("the plan warns: %q", p.warnings)
	}
	_, err = plan(forbidding, true)
	testenv.WantError(t, err, "kubernetes.kubeadm.kubelet.failCgroupV1 is true")

	// A cloud's machine tells only once it has booted.
	booted := func(text string) (notes []string, err error) {
		p, err := plan(text, false)
		must(t, err)
		p.Note = func(note string) { notes = append(notes, note) }
		s := p.member("a").site
		s.set(func(v *view) { v.status.CgroupV1 = true })
		err = p.judgeNewCgroup(s, false)
		return notes, err
	}
	if notes, err := booted(plain); err != nil || !slices.Equal(notes, []string{cgroupWarning("a")}) {
		t.Errorf("got %q, %v", notes, err)
	}
	_, err = booted(forbidding)
	testenv.WantError(t, err, "would not start on a")
}

func TestAMissingKubeletBindingIsPlanned(t *testing.T) {
	s := running(t, ha())
	s.api.lacksKubeletBinding = true
	s.expect(ha(), "update cluster/demo")
}

func TestAnUpgradeLeavesNoKubeletTooFarBehind(t *testing.T) {
	s := running(t, haWith("version: 1.36.3"))
	node := s.api.nodes["b"]
	node.KubeletVersion = "1.33.4"
	s.api.nodes["b"] = node
	s.expect(haWith("version: 1.36.3"))
	s.refuses(haWith("version: 1.37.2"), Request{}, "b (1.33.4) would not work with Kubernetes 1.37.2")
}

func TestEtcdIsJudgedByWhatItsMembersReport(t *testing.T) {
	reporting := func(text, version string) *scene {
		s := running(t, text)
		s.api.etcd.versions = map[netip.Addr]etcd.Versions{s.api.etcd.members[1].PeerAddress: {Server: version}}
		return s
	}
	reporting(haWith(v133), "3.5.16").refuses(ha(), Request{}, "c2 runs etcd 3.5.16 and the file leads to 3.6.16-0, but etcd has to run 3.5.32")
	reporting(withEtcdTag(v134, "3.6.5-0"), "3.6.20").refuses(ha(), Request{}, "cannot be downgraded")
	reporting(ha(), "3.6.20").expect(ha())
}

func TestAHigherPinOfEtcdShowsWhatItDisrupts(t *testing.T) {
	for version, tag := range map[string]string{v133: "3.5.24-0", v134: "3.6.5-0"} {
		s := running(t, withEtcdTag(version, tag))
		s.expect(haWith(version), "update cluster/demo", "update controlplane/c1", "update controlplane/c2", "update controlplane/c3")
		p, err := s.compare(haWith(version), Request{})
		must(t, err)
		if r := p.byAddress["controlplane/c1"]; r.Disruption == "" || len(r.Fields) != 1 || r.Fields[0].From != tag {
			t.Errorf("got %+v", r.Diff)
		}
	}
}

func TestAnApplyThatWasKilledInASwapOfEtcdGoesOn(t *testing.T) {
	for from, to := range map[string]string{withEtcdTag(v134, "3.6.5-0"): ha(), haWith("version: 1.36.3"): haWith("version: 1.37.2")} {
		s := running(t, from)
		wanted := s.open(to).settings
		s.api.shared = wanted.Shared()
		s.views["c1"].status.ControlPlane, s.views["c1"].status.APIServerVersion = wanted.ControlPlane(), wanted.Version()
		cut := &s.views["c2"].status
		cut.APIServerVersion, cut.EtcdManifestTag = wanted.Version(), wanted.Shared().EtcdTag()
		cut.Drifted = []string{"/etc/kubernetes/manifests/etcd.yaml"}
		line := rehearsal(t, s, to)
		line.inOrder(t, "update controlplane/c2", "update controlplane/c3")
		if line["update controlplane/c1"] != nil || line["update cluster/demo"] != nil || len(cut.Repairable()) > 0 {
			t.Errorf("something is done again, or the old etcd is put back: %v", line)
		}
	}
}

func TestEtcdGoesBackAMinorVersionOnlyIfNoDataIsConverted(t *testing.T) {
	old, unconverted := etcd.Versions{Server: "3.6.16", Storage: "3.6.0"}, etcd.Versions{Server: "3.7.3", Storage: "3.6.0"}
	converted := etcd.Versions{Server: "3.7.3", Storage: "3.7.0"}
	for name, c := range map[string]struct {
		// The first is of the member in question. A zero one does not answer.
		answers []etcd.Versions
		want    bool
	}{
		"a healthy member among old ones": {[]etcd.Versions{unconverted, old, old}, true},
		"a broken first member":           {[]etcd.Versions{{}, old, old}, true},
		"a broken last member":            {[]etcd.Versions{{}, unconverted, unconverted}, true},
		"about to convert":                {[]etcd.Versions{unconverted, unconverted, unconverted}, false},
		"converted":                       {[]etcd.Versions{{}, converted, unconverted}, false},
		"no answer":                       {nil, false},
	} {
		seen := running(t, ha()).api.etcd
		seen.versions, seen.healthy = map[netip.Addr]etcd.Versions{}, map[uint64]bool{}
		for i, answer := range c.answers {
			if answer.Server != "" {
				seen.versions[seen.members[i].PeerAddress], seen.healthy[seen.members[i].ID] = answer, true
			}
		}
		if got := seen.canGoBack(seen.members[0].PeerAddress, "3.6.16-0"); got != c.want {
			t.Errorf("%s: it goes back: %t", name, got)
		}
	}
}

func TestAnEtcdThatNeverRanIsPutBackOrCorrected(t *testing.T) {
	for _, text := range []string{ha(), withEtcdTag(v134, "3.7.3-0")} {
		s := running(t, ha())
		s.api.shared = s.open(withEtcdTag(v134, "3.7.9-0")).settings.Shared()
		s.spoilEtcd("c1")
		cut := &s.views["c1"].status
		cut.EtcdManifestTag, cut.Drifted = "3.7.9-0", []string{"/etc/kubernetes/manifests/etcd.yaml"}
		s.refuses(text, Request{}, "cannot be downgraded")
		cut.EtcdNeverRan = true
		p, err := s.compare(text, Request{})
		if must(t, err); !p.changes("node/c1") || p.changes("controlplane/c1") != (text != ha()) {
			t.Errorf("the node gets %+v, and its pods %+v", p.byAddress["node/c1"].Diff, p.byAddress["controlplane/c1"].Diff)
		}
	}
}
