package model_test

import (
	"errors"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/strake-k8s/strake/internal/cluster/model"
	st "github.com/strake-k8s/strake/internal/cluster/snapshottest"
	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/kube/etcd"
	disk "github.com/strake-k8s/strake/internal/node/disk/agent"
	"github.com/strake-k8s/strake/internal/node/host"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
	"github.com/strake-k8s/strake/internal/testenv"
)

const gib = 1 << 30

// patient is a running cluster, as a status reads it.
type patient struct {
	*st.Scenario
	workloads []kube.SystemWorkload
}

func (p *patient) workload(name string) *kube.SystemWorkload {
	return &p.workloads[slices.IndexFunc(p.workloads, func(w kube.SystemWorkload) bool { return w.Name == name })]
}

func (p *patient) node(name string, edit func(*kube.Node)) {
	node := p.API.Nodes[name]
	edit(&node)
	p.API.Nodes[name] = node
}

func (p *patient) space(node string, container bool, space disk.Space) {
	p.Hosts[node].Facts.Container = container
	host.SetSection(p.Hosts[node].Facts, disk.Survey, disk.Inventory{Spaces: []disk.Space{space}})
}

func (p *patient) etcd(status etcd.Status) {
	p.API.Etcd.Status = map[netip.Addr]etcd.Status{p.API.Etcd.Members[1].PeerAddress: status}
}

func (p *patient) certificate(left time.Duration) {
	p.Hosts["c1"].Status.Certificates = []kubeadm.Certificate{{Name: "apiserver", NotAfter: time.Now().Add(left)}}
}

func examine(t *testing.T, harm func(*patient)) *model.Status {
	p := &patient{Scenario: st.Running(t, st.HA())}
	_, snapshot := p.MustObserve(st.HA())
	for _, w := range snapshot.View().RequiredWorkloads(p.API.Nodes) {
		w.Wanted, w.Available = 3, 3
		if w.Kind == kube.KindStaticPod {
			w.Wanted, w.Available, w.Node = 1, 1, w.Name[len(w.Name)-2:]
		}
		p.workloads = append(p.workloads, w)
	}
	harm(p)
	_, snapshot = p.MustObserve(st.HA())
	view, status, nodes := snapshot.View(), model.NewStatus("demo"), p.API.Nodes
	for _, n := range view.Nodes {
		status.Nodes = append(status.Nodes, model.NodeStatus{Name: n.Name, Ready: nodes[n.Name].Ready, Problem: nodes[n.Name].Problem})
	}
	status.CheckEtcd(view, p.API.Etcd)
	status.CheckNodes(nodes, func(string) bool { return false })
	status.CheckHosts(view)
	status.CheckSystem(p.workloads, view.RequiredWorkloads(nodes), nodes)
	return status
}

func TestEachFaultIsOneProblemOrOneWarning(t *testing.T) {
	root := func(used, free int64) disk.Space {
		return disk.Space{Paths: []string{"/"}, Bytes: disk.Room{Used: used, Free: free}}
	}
	for name, c := range map[string]struct {
		harm             func(*patient)
		problem, warning string
	}{
		"nothing":         {harm: func(*patient) {}},
		"no kube-proxy":   {harm: func(p *patient) { p.workload("kube-proxy").Name = "other" }, problem: "no DaemonSet kube-proxy"},
		"CoreDNS at zero": {harm: func(p *patient) { p.workload("coredns").Wanted = 0 }, problem: "coredns in kube-system runs no pod"},
		"CoreDNS down": {
			harm:    func(p *patient) { w := p.workload("coredns"); w.Available, w.Why = 0, "it crashes" },
			problem: "0 of 3 pods available: it crashes. See `kubectl -n kube-system describe deployment coredns`",
		},
		"one CoreDNS down":    {harm: func(p *patient) { p.workload("coredns").Available = 2 }, warning: "2 of 3"},
		"one kube-proxy down": {harm: func(p *patient) { p.workload("kube-proxy").Available = 2 }, problem: "2 of 3"},
		"a scheduler down":    {harm: func(p *patient) { p.workload("kube-scheduler-c2").Available = 0 }, problem: "kube-scheduler-c2 is not Ready"},
		"a node down, with its pods": {harm: func(p *patient) {
			p.node("c2", func(n *kube.Node) { n.Ready, n.Problem = false, "silent" })
			p.workload("kube-proxy").Available, p.workload("etcd-c2").Available = 2, 0
		}, problem: "not ready: c2 (silent)"},
		"pressure": {harm: func(p *patient) { p.node("c1", func(n *kube.Node) { n.Pressure = "DiskPressure" }) }, problem: "c1 (DiskPressure)"},
		"a cordon": {harm: func(p *patient) { p.node("c1", func(n *kube.Node) { n.Unschedulable = true }) }, warning: "kubectl uncordon"},
		"a reboot": {harm: func(p *patient) { p.Hosts["c3"].Facts.RebootRequired = true }, warning: "pending on c3. Run `strake reboot"},

		"a full root":              {harm: func(p *patient) { p.space("c1", false, root(20*gib, 1<<20)) }, problem: "c1 (/ has 1.0 MiB free)"},
		"a filling root":           {harm: func(p *patient) { p.space("c1", false, root(900*gib, 10*gib)) }, warning: "c1 (/ has 10 GiB free)"},
		"a well-used host's disk":  {harm: func(p *patient) { p.space("c1", true, root(900*gib, 10*gib)) }},
		"a filling host's disk":    {harm: func(p *patient) { p.space("c1", true, root(900*gib, 2*gib)) }, warning: "its host's disk has 2.0 GiB"},
		"a small disk, half empty": {harm: func(p *patient) { p.space("c1", false, root(1<<25, 1<<25)) }},
		"a container's data disk without inodes": {harm: func(p *patient) {
			p.space("c1", true, disk.Space{Paths: []string{"/data"}, DataDisk: true, Inodes: disk.Room{Used: 5000}})
		}, problem: "/data has 0 inodes free"},

		"a certificate for long": {harm: func(p *patient) { p.certificate(31 * 24 * time.Hour) }},
		"a certificate ending":   {harm: func(p *patient) { p.certificate(time.Hour) }, warning: "apiserver on c1 expires"},
		"a certificate ended":    {harm: func(p *patient) { p.certificate(-time.Hour) }, problem: "apiserver on c1 expired"},

		"etcd without a quota": {harm: func(p *patient) { p.etcd(etcd.Status{Size: 9 * gib, Quota: -1}) }},
		"etcd filling":         {harm: func(p *patient) { p.etcd(etcd.Status{Size: 7 * gib, Quota: 8 * gib}) }, warning: "7.0 GiB of 8.0 GiB"},
		"etcd full": {
			harm:    func(p *patient) { p.etcd(etcd.Status{Size: gib, Quota: gib, Alarms: []etcd.Alarm{etcd.NoSpace}}) },
			problem: "(database space exceeded): run `strake etcd defrag`. It has 1.0 GiB of 1.0 GiB",
		},
		"etcd corrupt": {harm: func(p *patient) { p.etcd(etcd.Status{Alarms: []etcd.Alarm{etcd.Corrupt}}) }, problem: "CORRUPT"},
		"a member down": {harm: func(p *patient) {
			p.BreakEtcd("c2")
			p.API.Etcd.Faults = map[netip.Addr]error{p.API.Etcd.Members[1].PeerAddress: errors.New("refused")}
		}, problem: "etcd is not healthy on c2 (refused)"},
	} {
		status := examine(t, c.harm)
		is := func(got []string, want string) bool {
			return want == "" && got == nil || want != "" && len(got) == 1 && strings.Contains(got[0], want)
		}
		if !is(status.Problems, c.problem) || !is(status.Warnings, c.warning) || status.Healthy != (c.problem == "") {
			t.Errorf("%s: healthy is %t, with the problems %q and the warnings %q", name, status.Healthy, status.Problems, status.Warnings)
		}
	}
}

func TestAFailedOrMissingBackupOnlyWarns(t *testing.T) {
	for want, last := range map[string]model.LastBackup{
		"":                      {Scheduled: true, Time: time.Now()},
		"overdue":               {Scheduled: true, Overdue: true},
		"failed on c1: no room": {Scheduled: true, Overdue: true, Failure: "c1: no room"},
	} {
		status := model.NewStatus("demo")
		status.CheckBackup(last)
		got := strings.Join(status.Warnings, "")
		if !status.Healthy || !status.Backup.Last.Equal(last.Time) || !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%+v gives %+v", last, status)
		}
	}
}

func TestWhatTheFileTurnsOffIsNotRequired(t *testing.T) {
	file := "{apiVersion: strake/v1, kind: Cluster, name: demo, provider: {local: {}}, pools: {c: {role: control-plane, count: 1}}, " +
		"kubernetes: {version: 1.34.3, kubeadm: {cluster: {proxy: {disabled: true}}}}}"
	_, snapshot := st.Empty(t).MustObserve(file)
	if required := snapshot.View().RequiredWorkloads(nil); len(required) != 1 || !required[0].Is(model.CoreDNS()) {
		t.Errorf("it requires %+v", required)
	}
}

func TestADefragmentationNeedsRoomForACopy(t *testing.T) {
	p := &patient{Scenario: st.Running(t, st.HA())}
	p.etcd(etcd.Status{InUse: 2 * gib})
	p.space("c2", false, disk.Space{Paths: []string{"/", disk.EtcdDir}, Bytes: disk.Room{Free: gib}})
	_, snapshot := p.MustObserve(st.HA())
	testenv.WantError(t, snapshot.View().CheckRoomToDefragment(p.API.Etcd), "on c2 has 1.0 GiB free", "2.0 GiB")
}
