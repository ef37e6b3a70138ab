package plan

import (
	"errors"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/cluster/records"
	st "github.com/strake-k8s/strake/internal/cluster/snapshottest"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/kube/etcd"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
	"github.com/strake-k8s/strake/internal/provider"
)

var errNoRoute = errors.New("no route to host")

func TestMachinesOnly(t *testing.T) {
	empty(t).expect(st.File("install: false", st.Workers("a: {}")), "create machine/a", "create host/a")
	running(t, st.HA()).refuses(st.File("install: false", st.Planes("c1: {}, c2: {}, c3: {}")), request{}, "Kubernetes is installed")
}

func TestDrift(t *testing.T) {
	for name, c := range map[string]struct {
		damage func(scenario)
		want   []string
	}{
		"none":                {func(scenario) {}, nil},
		"a label":             {func(s scenario) { s.API.Nodes["a"].Labels["tier"] = "other" }, []string{"update node/a"}},
		"a foreign label":     {func(s scenario) { s.API.Nodes["a"].Labels["theirs"] = "yes" }, nil},
		"a kubelet":           {func(s scenario) { s.Hosts["b"].Status.KubeletActive = false }, []string{"update node/b"}},
		"a manifest":          {func(s scenario) { s.Hosts["c1"].Status.Drifted = []string{"etcd.yaml"} }, []string{"update node/c1"}},
		"a Node object":       {func(s scenario) { delete(s.API.Nodes, "c") }, []string{"update node/c"}},
		"an unfinished apply": {func(s scenario) { s.API.Shared, s.API.System = nil, nil }, []string{"update cluster/demo", "update system/demo"}},
		"half a join":         {func(s scenario) { s.Hosts["b"].Status.Done = false }, []string{"create node/b"}},
		"a killed machine":    {func(s scenario) { s.CutOff("b", model.ErrStopped) }, []string{"update machine/b", "update host/b", "update node/b"}},
		"a lost machine":      {func(s scenario) { s.Lose("b") }, []string{"create machine/b", "create host/b", "create node/b"}},
		"the only control plane": {
			func(s scenario) { s.CutOff("c1", model.ErrStopped); s.API = nil },
			[]string{"update machine/c1", "update host/c1", "update node/c1", "update cluster/demo"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := running(t, st.Small())
			c.damage(s)
			s.expect(st.Small(), c.want...)
		})
	}
}

func TestAnOutgoingControlPlaneComesBackWhileTheAPIIsDown(t *testing.T) {
	three, one := st.File(st.V134, st.Planes("c1: {}, c2: {}, c3: {}")), st.File(st.V134, st.Planes("c1: {}"))
	s := running(t, three)
	s.CutOff("c3", model.ErrStopped)
	// With a quorum it is just removed.
	s.expect(one, "delete machine/c2", "delete machine/c3", "delete node/c2", "delete node/c3")

	s.Hosts["c2"].Status.KubeletActive, s.API = false, nil
	s.expect(one, "update machine/c3", "update node/c2", "update cluster/demo")
	s.expect(st.File(st.V134, st.Planes("c1: {}, c2: {}, c3: {image: debian-12}")), "update machine/c3", "update node/c2", "update cluster/demo")

	// Every control plane that holds the cluster is on its way out.
	s = running(t, three)
	for _, name := range []string{"c1", "c2", "c3"} {
		s.CutOff(name, model.ErrStopped)
	}
	s.API = nil
	s.expect(st.File(st.V134, st.Planes("c4: {}")),
		"create machine/c4", "update machine/c1", "update machine/c2", "update machine/c3", "create host/c4", "update cluster/demo")
}

func TestNodesAreMatchedByNameNotByPosition(t *testing.T) {
	s := running(t, st.Small())
	s.expect(st.File(st.V134, st.Workers("c: {}, a: {labels: {tier: web}}, b: {}"), st.Planes("c1: {}")))

	without := st.File(st.V134, st.Planes("c1: {}"), st.Workers("a: {labels: {tier: web}}, c: {}"))
	s.expect(without, "delete machine/b", "delete node/b")

	// Hosts know of other nodes only through the address book.
	for _, text := range []string{st.Small(), without} {
		if book := running(t, text).plan(text).snapshot.View().AddressBook(); len(book.ControlPlanes) != 1 || len(book.Peers) != 0 {
			t.Fatalf("the address book holds more than the control plane: %+v", book)
		}
	}
}

func TestNoControlPlaneIsSpecial(t *testing.T) {
	s := running(t, st.HA())
	s.Reset("c1")
	s.expect(st.HA(), "create node/c1")

	s.CutOff("c2", errNoRoute)
	s.CutOff("c3", errNoRoute)
	s.Hosts["c1"].Status, s.API = kubeadm.Status{}, nil
	s.refuses(st.HA(), request{}, "c2: no route to host")
}

func TestLostControlPlanesAreNotANewStart(t *testing.T) {
	s := running(t, st.Small())
	s.Lose("c1")
	s.API = nil
	s.refuses(st.Small(), request{}, "strake restore")
}

func TestStaleEtcdMembersGoBeforeAJoin(t *testing.T) {
	s := running(t, st.HA())
	s.Lose("c2")
	s.API.Etcd.Members = append(s.API.Etcd.Members, etcd.Member{ID: 0xabc, PeerAddress: netip.MustParseAddr("10.77.0.99"), Learner: true})
	p := s.plan(st.HA())
	line, _ := p.simulate(t, func(*engine.Step) error { return nil })
	line.inOrder(t, "delete etcd-member/3eb", "delete etcd-member/abc", "create node/c2")
}

func TestNoStepMayCostTheQuorum(t *testing.T) {
	running(t, st.Small()).refuses(st.Small(), request{Replace: []string{"c1"}}, "c1 cannot leave etcd")

	s := running(t, st.HA())
	s.BreakEtcd("c2")
	s.refuses(st.HA(), request{Replace: []string{"c1"}}, "c1 cannot leave etcd")
	s.refuses(st.HAWith(st.V134+", kubeadm: {cluster: {apiServer: {extraArgs: [{name: v, value: '2'}]}}}"),
		request{}, "c1 cannot be restarted")

	// The broken one can go, and then the other.
	if got := s.changes(st.HA(), "c1", "c2"); !slices.Contains(got, "replace node/c1") {
		t.Fatalf("got %q", got)
	}
}

func TestNothingIsTakenDownWhileANodeIsUnreachable(t *testing.T) {
	s := running(t, st.File(st.V133, st.Planes("c1: {}, c2: {}, c3: {}"), st.Workers("a: {}, b: {}, gone: {}")))
	s.CutOff("a", errNoRoute)
	s.expect(st.HA(), "update host/a", "update node/a")
	p := s.plan(st.HA())
	if !p.Partial || !strings.Contains(p.Warnings[0], "--replace a") {
		t.Fatalf("partial: %t, warnings: %q", p.Partial, p.Warnings)
	}

	skipped := strings.Replace(st.HA(), "a: {}", "a: {skip: true}", 1)
	got := s.changes(skipped)
	if !slices.Contains(got, "update node/b") || slices.ContainsFunc(got, func(c string) bool { return strings.HasSuffix(c, "/a") }) {
		t.Fatalf("with the node skipped, got %q", got)
	}
}

func TestRefusals(t *testing.T) {
	protected := st.File(st.V134, st.Planes("c1: {}"), st.Workers("a: {protect: true}"))
	for want, c := range map[string]struct {
		from, to string
		request  request
	}{
		"a is protected, and has left the file":  {protected, st.File(st.V134, st.Planes("c1: {}")), request{}},
		"a is protected, and would be replaced":  {protected, protected, request{Replace: []string{"a"}}},
		"stops short of draining":                {st.HA(), st.File(st.V134, st.Planes("c1: {}, c2: {}, c3: {}")), request{Until: engine.Infrastructure}},
		"--replace nobody":                       {st.HA(), st.HA(), request{Replace: []string{"nobody"}}},
		"cannot be downgraded to 1.33.4":         {st.HA(), st.HAWith(st.V133), request{}},
		"Apply a 1.33 release first":             {strings.Replace(st.HA(), "1.34.3", "1.32.3", 1), st.HA(), request{}},
		"Change the control planes first":        {st.File(st.V133, st.Planes("c1: {}")), st.HA(), request{}},
		"kubernetes.podCIDR cannot change":       {st.HA(), st.HAWith(st.V134 + ", podCIDR: 10.200.0.0/16"), request{}},
		"kubernetes.serviceCIDR cannot change":   {st.HA(), st.HAWith(st.V134 + ", serviceCIDR: 10.97.0.0/16"), request{}},
		`kubernetes.cni cannot change on a runn`: {st.HA(), st.HAWith(st.V134 + ", cni: none"), request{}},
	} {
		running(t, c.from).refuses(c.to, c.request, want)
	}
}

func TestProtectionShowsInThePlan(t *testing.T) {
	running(t, st.HA()).expect(strings.Replace(st.HA(), "a: {}", "a: {protect: true}", 1), "update protection/a")
}

func TestTwoMachinesWithOneName(t *testing.T) {
	s := running(t, st.Small())
	twin := s.Machines[0]
	twin.ID = "twin"
	s.Machines = append(s.Machines, twin)
	s.refuses(st.Small(), request{}, "a and twin are both tagged as node a")
}

func TestAnInterruptedReplacementGoesOn(t *testing.T) {
	s := running(t, st.Small())
	s.Machines = append(s.Machines, provider.Machine{ID: "new", Node: "b", Pool: "workers", Status: provider.Running})
	st.Must(t, records.Nodes.Put(s.Store, "b", model.NodeRecord{Pool: "workers", Outgoing: "b"}))
	s.expect(st.Small(), "replace machine/b", "create host/b", "replace node/b")

	// Once the successor has joined, the Node is its own, and must not be drained.
	s.Machines[len(s.Machines)-1].PrivateAddress = s.Machines[1].PrivateAddress
	s.Hosts["new"], s.Hosts["b"] = s.Hosts["b"], &model.State{}
	s.expect(st.Small(), "replace machine/b")
}

func TestAnUpgradeResumesFromWhatEachNodeRuns(t *testing.T) {
	s, done := running(t, st.HAWith(st.V133)), running(t, st.HA())
	s.API.Shared = done.API.Shared
	s.Hosts["c1"].Status.ControlPlane, s.Hosts["c1"].Status.APIServerVersion = done.Hosts["c1"].Status.ControlPlane, "1.34.3"
	s.expect(st.HA(), "update node/a", "update node/b", "update node/c1",
		"update node/c2", "update controlplane/c2", "update node/c3", "update controlplane/c3", "update system/demo")

	for _, name := range []string{"c1", "c2", "c3", "a"} {
		s.Hosts[name] = done.Hosts[name]
	}
	node := s.API.Nodes["a"]
	node.CordonedByStrake = true
	s.API.Nodes["a"] = node
	p := s.plan(st.HA())
	if a, b := p.byAddress["node/a"], p.byAddress["node/b"]; a.Action != engine.Update || a.Disruption != "" || b.Disruption != "drains the node" {
		t.Fatalf("node/a: %+v, node/b: %+v", a.Diff, b.Diff)
	}
}

func TestANewNameInTheCertificateRestartsNothing(t *testing.T) {
	named := st.HAWith(st.V134 + ", apiServer: {extraSANs: [api.invalid]}")
	s := running(t, st.HA())
	s.expect(named, "update cluster/demo", "update controlplane/c1", "update controlplane/c2", "update controlplane/c3")
	p := s.plan(named)
	want := engine.Diff{Action: engine.Update, Reason: "its settings changed", Fields: []engine.Field{
		{Path: "cluster.apiServer.certSANs", To: `["api.invalid"]`},
	}}
	if got := p.byAddress["controlplane/c1"].Diff; !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v", got)
	}
}

func TestWarnings(t *testing.T) {
	s := running(t, st.Small())
	s.API.Budgets = []kube.Blocker{{Namespace: "shop", Name: "db", Pods: []string{"db-0"}, Nodes: []string{"b"}}}
	s.Hosts["c1"].Status.Certificates = []kubeadm.Certificate{
		{Name: "apiserver", NotAfter: time.Now().Add(29 * 24 * time.Hour)}, {Name: "ca", NotAfter: time.Now().Add(31 * 24 * time.Hour)},
	}
	p := s.plan(st.Small(), "b")
	all := strings.Join(p.Warnings, "\n")
	for _, want := range []string{"draining b will wait for", "shop/db", "db-0", "apiserver on c1", "1 in all"} {
		if !strings.Contains(all, want) {
			t.Errorf("%q is not in %q", want, all)
		}
	}

	s.Hosts["c1"].Status.Certificates[0].NotAfter, s.API = time.Now().Add(-time.Hour), nil
	s.refuses(st.Small(), request{}, "strake certs renew")
}

func TestAPlanNamesTheNodesThatItSkips(t *testing.T) {
	p := running(t, st.HA()).plan(strings.Replace(st.HA(), "a: {}", "a: {skip: true}", 1))
	if want := []string{"skipped, and so not compared with the file: a"}; !reflect.DeepEqual(p.Warnings, want) {
		t.Errorf("the warnings are %q", p.Warnings)
	}
}

func TestStopped(t *testing.T) {
	text := st.File(st.V134, st.Planes("c1: {}"), st.Workers("a: {}"))
	stopped := strings.Replace(text, "name: demo", "name: demo, stopped: true", 1)
	s := running(t, text)
	s.CutOff("a", model.ErrStopped)
	p, err := s.compare(stopped, request{Until: engine.Infrastructure})
	st.Must(t, err)
	if p.changes("machine/a") || p.byAddress["machine/c1"].Disruption != "stops the machine" {
		t.Fatalf("a: %+v, c1: %+v", p.byAddress["machine/a"].Diff, p.byAddress["machine/c1"].Diff)
	}
}

func TestAMovedPoolKeepsItsNodes(t *testing.T) {
	s := running(t, st.File(st.V134, st.Planes("c1: {}"), "old: {count: 2}"))
	renamed := st.File(st.V134, st.Planes("c1: {}"), "new: {count: 3}")
	st.Must(t, records.MovePool(st.Parse(t, renamed), s.Store, "old", "new"))
	s.expect(renamed, "update machine/demo-old-1", "update machine/demo-old-2", "create machine/demo-old-3",
		"create host/demo-old-3", "create node/demo-old-3")
	s.refuses(st.File(st.V134, st.Planes("c1: {}"), "new: {count: 2}", "old: {count: 1}"), request{}, "would both have a node demo-old-1")
}

func TestANodeThatARestoreBroughtBackIsDeleted(t *testing.T) {
	s := running(t, st.Small())
	s.API.Nodes["old"], s.API.Nodes["joined-by-hand"] = kube.Node{Name: "old"}, kube.Node{Name: "joined-by-hand"}
	st.Must(t, records.Nodes.Put(s.Store, "old", model.NodeRecord{}))
	s.expect(st.Small(), "delete node/old")
}

func TestPlanningLeavesTheSnapshotAsItWas(t *testing.T) {
	observed := func() scenario {
		s := running(t, st.HAWith(st.V133))
		s.SetParts(st.OldRuntime(), "a", "c1")
		s.Hosts["b"].Status.KubeletActive = false
		return s
	}
	s, untouched := observed(), observed()
	first := s.plan(st.HA(), "a")
	again, err := Build(first.snapshot, Request{Until: engine.Addons, Addons: noAddons{}})
	st.Must(t, err)
	if !reflect.DeepEqual(first.Plan, again) {
		t.Error("the same snapshot gave another plan")
	}
	if !reflect.DeepEqual(s.API, untouched.API) {
		t.Errorf("what the API said has become %+v", s.API)
	}
}
