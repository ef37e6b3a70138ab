package cluster

import (
	"errors"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/kube/etcd"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
	"github.com/strake-k8s/strake/internal/provider"
)

var errSilent = errors.New("no route to host")

func small() string {
	return file(v134, planes("c1: {}"), workers("a: {labels: {tier: web}}, b: {}, c: {}"))
}
func ha() string { return file(v134, planes("c1: {}, c2: {}, c3: {}"), workers("a: {}, b: {}")) }

func TestNewCluster(t *testing.T) {
	empty(t).expect(file(v134, planes("c1: {}"), workers("a: {}")),
		"create machine/a", "create machine/c1", "create host/a", "create host/c1",
		"create cluster/demo", "create node/a", "create node/c1", "create system/demo")
}

func TestMachinesOnly(t *testing.T) {
	empty(t).expect(file("install: false", workers("a: {}")), "create machine/a", "create host/a")
	running(t, ha()).refuses(file("install: false", planes("c1: {}, c2: {}, c3: {}")), Request{}, "Kubernetes is installed")
}

func TestDrift(t *testing.T) {
	for name, c := range map[string]struct {
		spoil func(*scene)
		want  []string
	}{
		"none":             {func(*scene) {}, nil},
		"a label":          {func(s *scene) { s.api.nodes["a"].Labels["tier"] = "other" }, []string{"update node/a"}},
		"a foreign label":  {func(s *scene) { s.api.nodes["a"].Labels["theirs"] = "yes" }, nil},
		"a kubelet":        {func(s *scene) { s.views["b"].status.KubeletActive = false }, []string{"update node/b"}},
		"a manifest":       {func(s *scene) { s.views["c1"].status.Drifted = []string{"etcd.yaml"} }, []string{"update node/c1"}},
		"a Node object":    {func(s *scene) { delete(s.api.nodes, "c") }, []string{"update node/c"}},
		"an unfinished up": {func(s *scene) { s.api.shared, s.api.system = nil, nil }, []string{"update cluster/demo", "update system/demo"}},
		"half a join":      {func(s *scene) { s.views["b"].status.Done = false }, []string{"create node/b"}},
		"a killed machine": {func(s *scene) { s.cutOff("b", errStopped) }, []string{"update machine/b", "update host/b", "update node/b"}},
		"a lost machine":   {func(s *scene) { s.lose("b") }, []string{"create machine/b", "create host/b", "create node/b"}},
		"the only control plane": {
			func(s *scene) { s.cutOff("c1", errStopped); s.api = nil },
			[]string{"update machine/c1", "update host/c1", "update node/c1", "update cluster/demo"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := running(t, small())
			c.spoil(s)
			s.expect(small(), c.want...)
		})
	}
}

func TestAnOutgoingControlPlaneComesBackWhileTheAPIIsAway(t *testing.T) {
	three, one := file(v134, planes("c1: {}, c2: {}, c3: {}")), file(v134, planes("c1: {}"))
	s := running(t, three)
	s.cutOff("c3", errStopped)
	// With a quorum it is just removed.
	s.expect(one, "delete machine/c2", "delete machine/c3", "delete node/c2", "delete node/c3")

	s.views["c2"].status.KubeletActive, s.api = false, nil
	s.expect(one, "update machine/c3", "update node/c2", "update cluster/demo")
	s.expect(file(v134, planes("c1: {}, c2: {}, c3: {image: debian-12}")), "update machine/c3", "update node/c2", "update cluster/demo")

	// Every control plane that holds the cluster is on its way out.
	s = running(t, three)
	for _, name := range []string{"c1", "c2", "c3"} {
		s.cutOff(name, errStopped)
	}
	s.api = nil
	s.expect(file(v134, planes("c4: {}")),
		"create machine/c4", "update machine/c1", "update machine/c2", "update machine/c3", "create host/c4", "update cluster/demo")
}

func TestP19NamesAreIdentity(t *testing.T) {
	s := running(t, small())
	s.expect(file(v134, workers("c: {}, a: {labels: {tier: web}}, b: {}"), planes("c1: {}")))

	without := file(v134, planes("c1: {}"), workers("a: {labels: {tier: web}}, c: {}"))
	s.expect(without, "delete machine/b", "delete node/b")

	// The other hosts know of other nodes only through the roster.
	before, err := s.compare(small(), Request{})
	must(t, err)
	after, err := running(t, without).compare(without, Request{})
	must(t, err)
	if got := after.roster(); len(got.controlPlanes) != 1 || len(got.peers) != 0 || len(before.roster().controlPlanes) != 1 {
		t.Fatalf("the roster holds more than the control plane: %+v", got)
	}
}

func TestP5NoControlPlaneIsSpecial(t *testing.T) {
	s := running(t, ha())
	s.wipe("c1")
	s.expect(ha(), "create node/c1")

	s.cutOff("c2", errSilent)
	s.cutOff("c3", errSilent)
	s.views["c1"].status, s.api = kubeadm.Status{}, nil
	s.refuses(ha(), Request{}, "c2: no route to host")
}

func TestP3LostControlPlanesAreNotANewStart(t *testing.T) {
	s := running(t, small())
	s.lose("c1")
	s.api = nil
	s.refuses(small(), Request{}, "strake restore")
}

func TestP6StaleMembersGoBeforeAJoin(t *testing.T) {
	s := running(t, ha())
	s.lose("c2")
	s.api.etcd.members = append(s.api.etcd.members, etcd.Member{ID: 0xabc, PeerAddress: netip.MustParseAddr("10.77.0.99"), Learner: true})
	p, err := s.compare(ha(), Request{})
	must(t, err)
	line, _ := p.rehearse(t, func(*engine.Step) error { return nil })
	line.inOrder(t, "delete etcd-member/3eb", "delete etcd-member/abc", "create node/c2")
}

func TestNoStepMayCostTheQuorum(t *testing.T) {
	running(t, small()).refuses(small(), Request{Replace: []string{"c1"}}, "c1 cannot leave etcd")

	s := running(t, ha())
	s.spoilEtcd("c2")
	s.refuses(ha(), Request{Replace: []string{"c1"}}, "c1 cannot leave etcd")
	s.refuses(strings.Replace(ha(), v134, v134+", kubeadm: {cluster: {apiServer: {extraArgs: [{name: v, value: '2'}]}}}", 1),
		Request{}, "c1 cannot be restarted")

	// The broken one can go, and then the other.
	if got := s.changes(ha(), "c1", "c2"); !slices.Contains(got, "replace node/c1") {
		t.Fatalf("got %q", got)
	}
}

func TestNothingIsTakenDownWhileANodeIsAway(t *testing.T) {
	s := running(t, file(v133, planes("c1: {}, c2: {}, c3: {}"), workers("a: {}, b: {}, gone: {}")))
	s.cutOff("a", errSilent)
	s.expect(ha(), "update host/a", "update node/a")
	p, err := s.compare(ha(), Request{})
	must(t, err)
	if !p.partial || !strings.Contains(p.warnings[0], "--replace a") {
		t.Fatalf("partial: %t, warnings: %q", p.partial, p.warnings)
	}

	skipped := strings.Replace(ha(), "a: {}", "a: {skip: true}", 1)
	got := s.changes(skipped)
	if !slices.Contains(got, "update node/b") || slices.ContainsFunc(got, func(c string) bool { return strings.HasSuffix(c, "/a") }) {
		t.Fatalf("with the node skipped, got %q", got)
	}
}

func TestRefusals(t *testing.T) {
	protected := file(v134, planes("c1: {}"), workers("a: {protect: true}"))
	for want, c := range map[string]struct {
		from, to string
		request  Request
	}{
		"a is protected, and has left the file":  {protected, file(v134, planes("c1: {}")), Request{}},
		"a is protected, and would be replaced":  {protected, protected, Request{Replace: []string{"a"}}},
		"stops short of draining":                {ha(), file(v134, planes("c1: {}, c2: {}, c3: {}")), Request{Until: engine.Infrastructure}},
		"--replace nobody":                       {ha(), ha(), Request{Replace: []string{"nobody"}}},
		"cannot be downgraded to 1.33.4":         {ha(), strings.Replace(ha(), v134, v133, 1), Request{}},
		"Apply a 1.33 release first":             {strings.Replace(ha(), "1.34.3", "1.32.3", 1), ha(), Request{}},
		"Change the control planes first":        {file(v133, planes("c1: {}")), ha(), Request{}},
		"kubernetes.podCIDR cannot change":       {ha(), strings.Replace(ha(), v134, v134+", podCIDR: 10.200.0.0/16", 1), Request{}},
		"kubernetes.serviceCIDR cannot change":   {ha(), strings.Replace(ha(), v134, v134+", serviceCIDR: 10.97.0.0/16", 1), Request{}},
		`kubernetes.cni cannot change on a runn`: {ha(), strings.Replace(ha(), v134, v134+", cni: none", 1), Request{}},
	} {
		running(t, c.from).refuses(c.to, c.request, want)
	}
}

func TestProtectionShowsInThePlan(t *testing.T) {
	running(t, ha()).expect(strings.Replace(ha(), "a: {}", "a: {protect: true}", 1), "update protection/a")
}

func TestP1TwoMachinesWithOneName(t *testing.T) {
	s := running(t, small())
	twin := s.machines[0]
	twin.ID = "twin"
	s.machines = append(s.machines, twin)
	s.refuses(small(), Request{}, "a and twin are both tagged as node a")
}

func TestAnInterruptedReplacementGoesOn(t *testing.T) {
	s := running(t, small())
	s.machines = append(s.machines, provider.Machine{ID: "new", Node: "b", Pool: "workers", Status: provider.Running})
	must(t, nodeRecords.Put(s.store, "b", nodeRecord{Pool: "workers", Outgoing: "b"}))
	s.expect(small(), "replace machine/b", "create host/b", "replace node/b")

	// Once the successor has joined, the Node is its own, and must not be drained.
	s.machines[len(s.machines)-1].PrivateAddress = s.machines[1].PrivateAddress
	s.views["new"], s.views["b"] = s.views["b"], &view{}
	s.expect(small(), "replace machine/b")
}

func TestP9AnUpgradeResumesFromWhatEachNodeRuns(t *testing.T) {
	s, done := running(t, strings.Replace(ha(), v134, v133, 1)), running(t, ha())
	s.api.shared = done.api.shared
	s.views["c1"].status.ControlPlane, s.views["c1"].status.APIServerVersion = done.views["c1"].status.ControlPlane, "1.34.3"
	s.expect(ha(), "update node/a", "update node/b", "update node/c1",
		"update node/c2", "update controlplane/c2", "update node/c3", "update controlplane/c3", "update system/demo")

	for _, name := range []string{"c1", "c2", "c3", "a"} {
		s.views[name] = done.views[name]
	}
	node := s.api.nodes["a"]
	node.CordonedByStrake = true
	s.api.nodes["a"] = node
	p, err := s.compare(ha(), Request{})
	must(t, err)
	if a, b := p.byAddress["node/a"], p.byAddress["node/b"]; a.Action != engine.Update || a.Disruption != "" || b.Disruption != "drains the node" {
		t.Fatalf("node/a: %+v, node/b: %+v", a.Diff, b.Diff)
	}
}

func TestP10ANewNameRestartsNothing(t *testing.T) {
	named := strings.Replace(ha(), v134, v134+", apiServer: {extraSANs: [api.invalid]}", 1)
	s := running(t, ha())
	s.expect(named, "update cluster/demo", "update controlplane/c1", "update controlplane/c2", "update controlplane/c3")
	p, err := s.compare(named, Request{})
	must(t, err)
	want := engine.Diff{Action: engine.Update, Reason: "its settings changed", Fields: []engine.Field{
		{Path: "cluster.apiServer.certSANs", To: `["api.invalid"]`},
	}}
	if got := p.byAddress["controlplane/c1"].Diff; !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v", got)
	}
}

func TestWarnings(t *testing.T) {
	s := running(t, small())
	s.api.budgets = []kube.Blocker{{Namespace: "shop", Name: "db", Pods: []string{"db-0"}, Nodes: []string{"b"}}}
	s.views["c1"].status.Certificates = []kubeadm.Certificate{
		{Name: "apiserver", NotAfter: time.Now().Add(29 * 24 * time.Hour)}, {Name: "ca", NotAfter: time.Now().Add(31 * 24 * time.Hour)},
	}
	p, err := s.compare(small(), Request{Replace: []string{"b"}})
	must(t, err)
	all := strings.Join(p.warnings, "\n")
	for _, want := range []string{"draining b will wait for", "shop/db", "db-0", "apiserver on c1", "1 in all"} {
		if !strings.Contains(all, want) {
			t.Errorf("%q is not in %q", want, all)
		}
	}

	s.views["c1"].status.Certificates[0].NotAfter, s.api = time.Now().Add(-time.Hour), nil
	s.refuses(small(), Request{}, "strake certs renew")
}

func TestAPlanNamesTheNodesThatItSkips(t *testing.T) {
	p, err := running(t, ha()).compare(strings.Replace(ha(), "a: {}", "a: {skip: true}", 1), Request{})
	must(t, err)
	if want := []string{"skipped, and so not compared with the file: a"}; !reflect.DeepEqual(p.warnings, want) {
		t.Errorf("the warnings are %q", p.warnings)
	}
}

func TestStopped(t *testing.T) {
	text := file(v134, planes("c1: {}"), workers("a: {}"))
	stopped := strings.Replace(text, "name: demo", "name: demo, stopped: true", 1)
	s := running(t, text)
	s.cutOff("a", errStopped)
	p, err := s.compare(stopped, Request{Until: engine.Infrastructure})
	must(t, err)
	if p.changes("machine/a") || p.byAddress["machine/c1"].Disruption != "stops the machine" {
		t.Fatalf("a: %+v, c1: %+v", p.byAddress["machine/a"].Diff, p.byAddress["machine/c1"].Diff)
	}
}

func TestAMovedPoolKeepsItsNodes(t *testing.T) {
	s := running(t, file(v134, planes("c1: {}"), "old: {count: 2}"))
	renamed := file(v134, planes("c1: {}"), "new: {count: 3}")
	must(t, s.open(renamed).MovePool("old", "new"))
	s.expect(renamed, "update machine/demo-old-1", "update machine/demo-old-2", "create machine/demo-old-3",
		"create host/demo-old-3", "create node/demo-old-3")
	s.refuses(file(v134, planes("c1: {}"), "new: {count: 2}", "old: {count: 1}"), Request{}, "would both have a node demo-old-1")
}

func TestAMemberThatIsStillJoiningIsAskedToo(t *testing.T) {
	s := running(t, ha())
	s.views["c2"].status = kubeadm.Status{Began: true}
	p, err := s.compare(ha(), Request{})
	must(t, err)
	if asked, whole := len(p.etcdSites()), len(p.controlPlanes()); asked != 3 || whole != 2 {
		t.Fatalf("%d are asked, and %d hold the cluster", asked, whole)
	}
}

func TestANodeThatARestoreBroughtBackIsDeleted(t *testing.T) {
	s := running(t, small())
	s.api.nodes["old"], s.api.nodes["joined-by-hand"] = kube.Node{Name: "old"}, kube.Node{Name: "joined-by-hand"}
	must(t, nodeRecords.Put(s.store, "old", nodeRecord{}))
	s.expect(small(), "delete node/old")
}
