package plan

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/cluster/model"
	st "github.com/strake-k8s/strake/internal/cluster/snapshottest"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube/etcd"
)

func TestAChangeOfEtcdThatCannotBeMadeIsRefused(t *testing.T) {
	upstream, packages := withSource(st.HA(), "upstream"), withSource(st.HA(), "packages")
	for _, c := range []struct{ from, to, want string }{
		{upstream, packages, "runs etcd 3.6.16-0 and the file leads to 3.5.16-0, but etcd cannot be downgraded"},
		{packages, upstream, "etcd has to run 3.5.32 or a later patch release"},
		{st.HA(), st.WithEtcdTag(st.V134, "3.6.4-0"), "imageTag to 3.6.16-0"},
		{st.WithEtcdTag(st.V134, "3.6.99-0"), st.HA(), "cannot be downgraded"},
		{st.WithEtcdTag(st.V134, "3.6.5-0"), st.WithEtcdTag(st.V134, "3.7.0-0"), "has to run 3.6.11"},
		{st.WithEtcdTag(st.V134, "3.5.32-0"), st.WithEtcdTag(st.V134, "3.7.0-0"), "cannot skip a minor version"},
		{st.WithEtcdTag(st.V133, "3.5.24-0"), st.HA(), "Apply with kubernetes.version 1.33.4 first"},
		{st.HA(), st.WithEtcdTag(st.V134, "latest"), "tags that begin with a version"},
		{st.HA(), st.WithEtcdTag(st.V134, "null"), "leaves the next version to kubeadm"},
		{st.WithEtcdTag(st.V134, "3.5.32-0"), strings.Replace(st.HA(), "c3: {}", "c3: {skip: true}", 1), "c3 is skipped"},
		{st.WithEtcdTag(st.V134, "3.5.32-0"), strings.Replace(st.HA(), "c3", "c4", 1), "Change the control planes first"},
	} {
		running(t, c.from).refuses(c.to, request{}, c.want)
	}
}

func TestAnyChangeOfEtcdComesAfterABackup(t *testing.T) {
	old := st.HAWith(st.V133)
	uploaded := func(s scenario, to string) { s.API.Shared = s.Settings(to).Shared() }
	for name, c := range map[string]struct {
		from, to string
		damage   func(s scenario, to string)
	}{
		"an upgrade":           {from: old, to: st.HA()},
		"a new pin":            {from: st.WithEtcdTag(st.V133, "3.5.24-0"), to: old},
		"a tag":                {from: st.HA(), to: st.WithEtcdTag(st.V134, "3.6.99-0")},
		"another source":       {from: withSource(old, "packages"), to: withSource(old, "upstream")},
		"uploaded settings":    {st.HA(), st.WithEtcdTag(st.V134, "3.6.99-0"), uploaded},
		"no uploaded settings": {st.HA(), st.WithEtcdTag(st.V134, "3.6.99-0"), func(s scenario, _ string) { s.API.Shared = nil }},
	} {
		t.Run(name, func(t *testing.T) {
			s := running(t, c.from)
			if c.damage != nil {
				c.damage(s, c.to)
			}
			p := s.plan(c.to)
			change := p.byAddress["cluster/demo"]
			if op, _ := change.Up.(model.Configure); !strings.HasSuffix(change.Reason, "; a backup comes first") || op.BackupLabel == "" {
				t.Errorf("the reason is %q, and the label %q", change.Reason, op.BackupLabel)
			}
			timelineOf(t, s, c.to).inOrder(t, "update cluster/demo", "update controlplane/c1", "update controlplane/c2")
		})
	}
}

func TestAnUpgradeOfEtcdThatHasBegunGoesOnFromBelowTheFloor(t *testing.T) {
	s, done := running(t, st.WithEtcdTag(st.V133, "3.5.24-0")), running(t, st.HA())
	s.API.Shared, s.Hosts["c1"].Status = done.API.Shared, done.Hosts["c1"].Status
	timelineOf(t, s, st.HA()).inOrder(t, "update controlplane/c2", "update controlplane/c3")
}

func TestANewPatchReleaseOfEtcdBlocksNoRepair(t *testing.T) {
	s := running(t, st.WithEtcdTag(st.V133, "3.5.24-0"))
	s.Lose("c2")
	timelineOf(t, s, st.HAWith(st.V133)).inOrder(t, "update cluster/demo", "create node/c2", "update controlplane/c1")
}

func TestAnEtcdThatWasUpgradedByHandIsNotPutBack(t *testing.T) {
	s := running(t, st.HA())
	status := &s.Hosts["c2"].Status
	status.EtcdManifestTag, status.Drifted = "3.6.99-0", []string{"/etc/kubernetes/manifests/etcd.yaml"}
	s.refuses(st.HA(), request{}, "c2 runs etcd 3.6.99-0")
	p := s.plan(st.WithEtcdTag(st.V134, "3.6.99-0"))
	if p.byAddress["node/c2"].Action != engine.None || !p.changes("controlplane/c2") {
		t.Errorf("the node gets %+v", p.byAddress["node/c2"].Diff)
	}
}

func TestAMissingKubeletBindingIsPlanned(t *testing.T) {
	s := running(t, st.HA())
	s.API.LacksKubeletBinding = true
	s.expect(st.HA(), "update cluster/demo")
}

func TestAnUpgradeLeavesNoKubeletTooFarBehind(t *testing.T) {
	s := running(t, st.HAWith("version: 1.36.3"))
	node := s.API.Nodes["b"]
	node.KubeletVersion = "1.33.4"
	s.API.Nodes["b"] = node
	s.expect(st.HAWith("version: 1.36.3"))
	s.refuses(st.HAWith("version: 1.37.2"), request{}, "b (1.33.4) would not work with Kubernetes 1.37.2")
}

func TestEtcdIsCheckedByWhatItsMembersReport(t *testing.T) {
	reporting := func(text, version string) scenario {
		s := running(t, text)
		s.API.Etcd.Versions = map[netip.Addr]etcd.Versions{s.API.Etcd.Members[1].PeerAddress: {Server: version}}
		return s
	}
	reporting(st.HAWith(st.V133), "3.5.16").refuses(st.HA(), request{}, "c2 runs etcd 3.5.16 and the file leads to 3.6.16-0, but etcd has to run 3.5.32")
	reporting(st.WithEtcdTag(st.V134, "3.6.5-0"), "3.6.20").refuses(st.HA(), request{}, "cannot be downgraded")
	reporting(st.HA(), "3.6.20").expect(st.HA())
}

func TestAHigherPinOfEtcdShowsWhatItDisrupts(t *testing.T) {
	for version, tag := range map[string]string{st.V133: "3.5.24-0", st.V134: "3.6.5-0"} {
		s := running(t, st.WithEtcdTag(version, tag))
		s.expect(st.HAWith(version), "update cluster/demo", "update controlplane/c1", "update controlplane/c2", "update controlplane/c3")
		p := s.plan(st.HAWith(version))
		if r := p.byAddress["controlplane/c1"]; r.Disruption == "" || len(r.Fields) != 1 || r.Fields[0].From != tag {
			t.Errorf("got %+v", r.Diff)
		}
	}
}

func TestAnApplyThatWasKilledInASwapOfEtcdGoesOn(t *testing.T) {
	for from, to := range map[string]string{st.WithEtcdTag(st.V134, "3.6.5-0"): st.HA(), st.HAWith("version: 1.36.3"): st.HAWith("version: 1.37.2")} {
		s := running(t, from)
		wanted := s.Settings(to)
		s.API.Shared = wanted.Shared()
		s.Hosts["c1"].Status.ControlPlane, s.Hosts["c1"].Status.APIServerVersion = wanted.ControlPlane(), wanted.Version()
		cut := &s.Hosts["c2"].Status
		cut.APIServerVersion, cut.EtcdManifestTag = wanted.Version(), wanted.Shared().EtcdTag()
		cut.Drifted = []string{"/etc/kubernetes/manifests/etcd.yaml"}
		line := timelineOf(t, s, to)
		line.inOrder(t, "update controlplane/c2", "update controlplane/c3")
		if line["update controlplane/c1"] != nil || line["update cluster/demo"] != nil || len(cut.Repairable()) > 0 {
			t.Errorf("something is done again, or the old etcd is put back: %v", line)
		}
	}
}

func TestAnEtcdThatNeverRanIsPutBackOrCorrected(t *testing.T) {
	for _, text := range []string{st.HA(), st.WithEtcdTag(st.V134, "3.7.3-0")} {
		s := running(t, st.HA())
		s.API.Shared = s.Settings(st.WithEtcdTag(st.V134, "3.7.9-0")).Shared()
		s.BreakEtcd("c1")
		cut := &s.Hosts["c1"].Status
		cut.EtcdManifestTag, cut.Drifted = "3.7.9-0", []string{"/etc/kubernetes/manifests/etcd.yaml"}
		s.refuses(text, request{}, "cannot be downgraded")
		cut.EtcdNeverRan = true
		p, err := s.compare(text, request{})
		if st.Must(t, err); !p.changes("node/c1") || p.changes("controlplane/c1") != (text != st.HA()) {
			t.Errorf("the node gets %+v, and its pods %+v", p.byAddress["node/c1"].Diff, p.byAddress["controlplane/c1"].Diff)
		}
	}
}
