package cluster

import (
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/testenv"
)

func withEtcdTag(version, tag string) string {
	return strings.Replace(ha(), v134, version+", kubeadm: {cluster: {etcd: {local: {imageTag: "+tag+"}}}}", 1)
}

func withSource(text, source string) string {
	return strings.Replace(text, "name: demo", "name: demo, bundle: {from: "+source+"}", 1)
}

func TestAChangeOfEtcdThatCannotBeMadeIsRefused(t *testing.T) {
	upstream, packages := withSource(ha(), "upstream"), withSource(ha(), "packages")
	for _, c := range []struct{ from, to, want string }{
		{upstream, packages, "runs etcd 3.6.16-0 and the file leads to 3.5.16-0, but etcd cannot be downgraded"},
		{packages, upstream, "etcd has to run 3.5.32 or a later patch release"},
		{ha(), withEtcdTag(v134, "3.6.4-0"), "imageTag to 3.6.16-0"},
		{withEtcdTag(v134, "3.6.99-0"), ha(), "cannot be downgraded"},
		{withEtcdTag(v134, "3.6.5-0"), withEtcdTag(v134, "3.7.0-0"), "has to run 3.6.11"},
		{withEtcdTag(v134, "3.5.32-0"), withEtcdTag(v134, "3.7.0-0"), "cannot skip a minor version"},
		{withEtcdTag(v133, "3.5.24-0"), ha(), "Apply with kubernetes.version 1.33.4 first"},
		{ha(), withEtcdTag(v134, "latest"), "tags that begin with a version"},
		{ha(), withEtcdTag(v134, "null"), "leaves the next version to kubeadm"},
		{withEtcdTag(v134, "3.5.32-0"), strings.Replace(ha(), "c3: {}", "c3: {skip: true}", 1), "c3 is skipped"},
		{withEtcdTag(v134, "3.5.32-0"), strings.Replace(ha(), "c3", "c4", 1), "Change the control planes first"},
	} {
		running(t, c.from).refuses(c.to, Request{}, c.want)
	}
}

func TestAnyChangeOfEtcdComesAfterABackup(t *testing.T) {
	old := strings.Replace(ha(), v134, v133, 1)
	uploaded := func(s *scene, to string) { s.api.shared = s.open(to).settings.Shared() }
	for name, c := range map[string]struct {
		from, to string
		spoil    func(s *scene, to string)
	}{
		"an upgrade":           {from: old, to: ha()},
		"a new pin":            {from: withEtcdTag(v133, "3.5.24-0"), to: old},
		"a tag":                {from: ha(), to: withEtcdTag(v134, "3.6.99-0")},
		"another source":       {from: withSource(old, "packages"), to: withSource(old, "upstream")},
		"uploaded settings":    {ha(), withEtcdTag(v134, "3.6.99-0"), uploaded},
		"no uploaded settings": {ha(), withEtcdTag(v134, "3.6.99-0"), func(s *scene, _ string) { s.api.shared = nil }},
	} {
		t.Run(name, func(t *testing.T) {
			s := running(t, c.from)
			if c.spoil != nil {
				c.spoil(s, c.to)
			}
			p, err := s.compare(c.to, Request{})
			must(t, err)
			if reason := p.byAddress["cluster/demo"].Reason; !strings.HasSuffix(reason, "; a backup comes first") || p.backupOccasion() == "" {
				t.Errorf("the reason is %q, and the occasion %q", reason, p.backupOccasion())
			}
			rehearsal(t, s, c.to).inOrder(t, "update cluster/demo", "update controlplane/c1", "update controlplane/c2")
		})
	}
}

func TestAnUpgradeOfEtcdThatHasBegunGoesOnFromBelowTheFloor(t *testing.T) {
	s, done := running(t, withEtcdTag(v133, "3.5.24-0")), running(t, ha())
	s.api.shared, s.views["c1"].status = done.api.shared, done.views["c1"].status
	rehearsal(t, s, ha()).inOrder(t, "update controlplane/c2", "update controlplane/c3")
}

func TestANewPatchReleaseOfEtcdBlocksNoRepair(t *testing.T) {
	s := running(t, withEtcdTag(v133, "3.5.24-0"))
	s.lose("c2")
	rehearsal(t, s, strings.Replace(ha(), v134, v133, 1)).inOrder(t, "update cluster/demo", "create node/c2", "update controlplane/c1")
}

func TestAnEtcdThatWasUpgradedByHandIsNotPutBack(t *testing.T) {
	s := running(t, ha())
	status := &s.views["c2"].status
	status.EtcdManifestTag, status.Drifted = "3.6.99-0", []string{"/etc/kubernetes/manifests/etcd.yaml"}
	s.refuses(ha(), Request{}, "c2 runs etcd 3.6.99-0")
	p, err := s.compare(withEtcdTag(v134, "3.6.99-0"), Request{})
	must(t, err)
	if p.byAddress["node/c2"].Action != engine.None || !p.changes("controlplane/c2") {
		t.Errorf("the node gets %+v", p.byAddress["node/c2"].Diff)
	}
}

func TestABackupIsRestoredOnlyUnderAnEtcdThatCanReadIt(t *testing.T) {
	taken := empty(t).open(withSource(ha(), "upstream")).settings.ControlPlane()
	testenv.WantError(t, empty(t).open(withSource(ha(), "packages")).checkRestoredEtcd(taken), "3.6.16-0", "3.5.16-0", "cannot be downgraded")
	must(t, empty(t).open(withEtcdTag(v134, "3.6.99-0")).checkRestoredEtcd(taken))
}
