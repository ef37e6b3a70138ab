package cluster

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/kube/addon"
	"github.com/strake-k8s/strake/internal/kube/etcd"
	"github.com/strake-k8s/strake/internal/node/disk"
	"github.com/strake-k8s/strake/internal/node/host"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
	"github.com/strake-k8s/strake/internal/node/remote"
	stageagent "github.com/strake-k8s/strake/internal/node/stage/agent"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/secret"
	"github.com/strake-k8s/strake/internal/state"
)

// failer is what testing.T and rapid.T share.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

func must(t failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// cloud is the pure half of a provider. A machine's image is kept as its token.
type cloud struct{ provider.Provider }

func (cloud) Plan(request provider.Request) (provider.Changes, error) {
	return provider.Changes{
		Resources: []engine.Resource{{Address: "network/demo", Layer: engine.Infrastructure}},
		Machines: request.EachMachine(func(config.Node) provider.MachinePlan {
			return provider.MachinePlan{Needs: []engine.Address{"network/demo"}}
		}),
	}, nil
}

func (cloud) Compare(node config.Node, machine provider.Machine) (engine.Diff, error) {
	if machine.Token != node.Image {
		return engine.Diff{Action: engine.Replace, Reason: "the image changed"}, nil
	}
	if node.Machine.CPU != "" {
		return engine.Diff{Action: engine.Update, Reason: "its size changed", Disruption: "stops the machine"}, nil
	}
	return engine.Diff{}, nil
}

// file writes a cluster file. kubernetes is the inside of that mapping.
func file(kubernetes string, pools ...string) string {
	return fmt.Sprintf("{apiVersion: strake/v1, kind: Cluster, name: demo, provider: {local: {}}, kubernetes: {%s}, pools: {%s}}",
		kubernetes, strings.Join(pools, ", "))
}

const (
	v133 = "version: 1.33.4"
	v134 = "version: 1.34.3"
)

func planes(nodes string) string  { return "control: {role: control-plane, nodes: {" + nodes + "}}" }
func workers(nodes string) string { return "workers: {nodes: {" + nodes + "}}" }

// scene is what observing a cluster would give, as plain values that a test can spoil.
type scene struct {
	t        failer
	store    *state.Store
	machines []provider.Machine
	views    map[string]*view // by machine ID, which is the node's name unless a test adds one
	api      *apiView
	founded  bool
}

func (s *scene) open(text string) *world {
	s.t.Helper()
	rules := config.Rules{Name: "local", Honours: []config.Feature{
		config.FeatureImage, config.FeatureCount, config.FeaturePrivateAddress, config.FeatureStopped, config.FeatureCPU,
	}}
	parsed, err := config.Parse("/cluster.yaml", []byte(text), []config.Rules{rules})
	must(s.t, err)
	c, err := Open(Options{File: parsed, Store: s.store, Redactor: &secret.Redactor{}, Provider: provider.Definition{
		Open: func(provider.Env) (provider.Provider, error) { return cloud{}, nil },
	}})
	must(s.t, err)
	w := &world{Cluster: c, known: true, founded: s.founded}
	must(s.t, describe(w))
	w.addons, err = addon.Load(c.File, "")
	must(s.t, err)
	return w
}

// describe does what observing does once the hosts have been read.
func describe(w *world) (err error) {
	w.profile, err = w.describeBundle()
	w.settings = kubeadm.NewSettings(w.File, w.profile, false)
	return err
}

func empty(t failer) *scene { return &scene{t: t, store: state.Memory(), views: map[string]*view{}} }

// running returns the scene that applying a file leaves.
func running(t failer, text string) *scene {
	s := empty(t)
	w := s.open(text)
	s.founded = true
	must(t, w.putRecord(true))
	must(t, bundleSources.Put(s.store, "demo", w.profile.From))
	s.api = &apiView{
		nodes: map[string]kube.Node{}, shared: w.settings.Shared(), system: w.settings.System(), nodeReader: true,
		etcd: etcdView{healthy: map[uint64]bool{}},
	}
	for i, node := range w.File.Nodes {
		address := netip.AddrFrom4([4]byte{10, 77, byte(i / 200), byte(11 + i%200)})
		s.machines = append(s.machines, provider.Machine{
			ID: node.Name, Node: node.Name, Pool: node.Pool, ControlPlane: node.ControlPlane(), Token: node.Image,
			Status: provider.Running, Address: address.String(), PrivateAddress: address, Protected: node.Protected(),
		})
		must(t, nodeRecords.Put(s.store, node.Name,
			nodeRecord{Pool: node.Pool, ControlPlane: node.ControlPlane(), Protect: node.Protected(), Address: address}))
		status := kubeadm.Status{
			Began: true, Done: true, HasKubeconfig: true, KubeletActive: true, KubeletVersion: w.settings.Version(),
			Kubelet: w.settings.Kubelet(kubeadm.Node{Name: node.Name, Address: address}, false),
		}
		if node.ControlPlane() {
			status.ControlPlane, status.APIServerVersion = w.settings.ControlPlane(), w.settings.Version()
			status.Credentials.Admin = []byte("admin")
			id := uint64(1000 + i)
			s.api.etcd.healthy[id] = true
			s.api.etcd.members = append(s.api.etcd.members, etcd.Member{ID: id, Name: node.Name, PeerAddress: address, Started: true})
		}
		s.views[node.Name] = &view{status: status, facts: &host.Facts{
			Arch: "amd64", MachineID: node.Name, Owner: host.Owner{Cluster: "demo", Node: node.Name, ID: w.ownership.ID},
			Sections: map[string]string{disk.Section(node, nil).Name: "listed"},
		}}
		if r := w.profile.Runtime; r.Bundled() {
			s.runs(fmt.Sprint("runtime ", r.Containerd, " ", r.Runc, " ", r.CNIPlugins), node.Name)
		}
		s.api.nodes[node.Name] = registered(node.Name, address, w.metadata(node))
	}
	return s
}

// runs sets what the survey of nodes says of their runtime.
func (s *scene) runs(line string, nodes ...string) {
	for _, node := range nodes {
		var inventory stageagent.Inventory
		if kind, versions, _ := strings.Cut(line, " "); kind == "packaged" {
			inventory.Packaged = versions
		} else {
			inventory.Runtime = versions
		}
		host.SetSection(s.views[node].facts, stageagent.Survey, inventory)
	}
}

// spoilEtcd makes a node's member unhealthy.
func (s *scene) spoilEtcd(node string) {
	for _, member := range s.api.etcd.members {
		if member.Name == node {
			s.api.etcd.healthy[member.ID] = false
		}
	}
}

// cutOff makes a machine stop answering.
func (s *scene) cutOff(node string, why error) {
	s.views[node] = &view{away: why}
	s.spoilEtcd(node)
	for i := range s.machines {
		if s.machines[i].ID == node && why == errStopped { //nolint:errorlint // the very value
			s.machines[i].Status = provider.Stopped
		}
	}
}

// wipe does what `kubeadm reset` by hand does to a machine that has lost its place in etcd.
func (s *scene) wipe(node string) {
	s.views[node].status = kubeadm.Status{Began: true, Done: true}
	s.spoilEtcd(node)
}

// lose deletes a machine behind Strake's back.
func (s *scene) lose(node string) {
	s.machines = slices.DeleteFunc(s.machines, func(m provider.Machine) bool { return m.ID == node })
	s.spoilEtcd(node)
}

// recorded is a host that has nothing but records of parts, by their keys.
type recorded map[string]string

func (r recorded) Run(_ context.Context, command remote.Command) ([]byte, error) {
	mark := regexp.MustCompile(`\\n(\w+) %s`).FindStringSubmatch(command.Script)[1]
	var output []byte
	for key, record := range r {
		output = fmt.Appendf(output, "\n%s part %s\n%s\n", mark, key, record)
	}
	return fmt.Appendf(output, "\n%s end\n", mark), nil
}

// What a host can have that takes a disruptive change to put right.
var (
	oldRuntime = recorded{"runtime%2F": `{"digest": "old"}`}
	oldService = recorded{"service%2F%2Fold": `{"digest": "old", "units": ["old.service"]}`}
)

func (s *scene) give(parts recorded, nodes ...string) {
	for _, node := range nodes {
		facts, err := host.Observe(context.Background(), parts)
		must(s.t, err)
		v := s.views[node]
		facts.Arch, facts.MachineID, facts.Owner, facts.Sections = v.facts.Arch, v.facts.MachineID, v.facts.Owner, v.facts.Sections
		v.facts = facts
	}
}

// compare plans a file against the scene.
func (s *scene) compare(text string, request Request) (*planner, error) {
	s.t.Helper()
	w := s.open(text)
	members, err := w.match(s.machines, request.Replace)
	if err != nil {
		return nil, err
	}
	w.setMembers(members)
	if request.Until == "" {
		request.Until = engine.Addons
	}
	for _, site := range w.sites() {
		if seen := s.views[site.get().machine.ID]; seen != nil && request.Until != engine.Infrastructure {
			site.set(func(v *view) { v.facts, v.status, v.away = seen.facts, seen.status, seen.away })
		}
	}
	if err := describe(w); err != nil {
		return nil, err
	}
	if request.Until.Reaches(engine.Kubernetes) && w.File.InstallsKubernetes() {
		if w.api = s.api; s.api == nil {
			w.apiErr = errNoControlPlane
		}
	}
	p := w.newPlanner(request.Until)
	return p, p.compare()
}

// changes lists a plan's changes, apart from the items of hosts, which a scene does not hold.
func (s *scene) changes(text string, replace ...string) []string {
	s.t.Helper()
	p, err := s.compare(text, Request{Replace: replace})
	must(s.t, err)
	plan, err := p.result(nil)
	must(s.t, err)
	var lines []string
	for _, change := range plan.Changes {
		if change.Layer != engine.Hosts || change.Address.Kind() == "host" {
			lines = append(lines, string(change.Action)+" "+string(change.Address))
		}
	}
	return lines
}

func (s *scene) expect(text string, want ...string) {
	s.t.Helper()
	if got := s.changes(text); !slices.Equal(got, want) {
		s.t.Fatalf("the plan is\n  %s\nwant\n  %s", strings.Join(got, "\n  "), strings.Join(want, "\n  "))
	}
}

func (s *scene) refuses(text string, request Request, want string) {
	s.t.Helper()
	if _, err := s.compare(text, request); err == nil || !strings.Contains(err.Error(), want) {
		s.t.Fatalf("got %v, want a refusal with %q", err, want)
	}
}

// timeline runs a plan with acts that only do what take says, and returns its steps by "ACTION ADDRESS".
type timeline map[string]*engine.Step

func (p *planner) rehearse(t failer, take func(*engine.Step) error) (timeline, *engine.Result) {
	t.Helper()
	steps := make(chan *engine.Step, 2*len(p.resources))
	for _, r := range p.resources {
		r.Up = func(_ context.Context, step *engine.Step) error { steps <- step; return take(step) }
		r.Down = r.Up
	}
	plan, err := p.result(nil)
	must(t, err)
	result, err := plan.Plan.Apply(context.Background(), state.Memory(), quiet{}, nil)
	must(t, err)
	close(steps)
	line := timeline{}
	for step := range steps {
		line[string(step.Action)+" "+string(step.Address)] = step
	}
	return line, result
}

// inOrder fails unless each of the steps ran, and ended before the next began.
func (l timeline) inOrder(t failer, steps ...string) {
	t.Helper()
	for i, name := range steps {
		if l[name] == nil {
			t.Fatalf("%q did not run; these did: %q", name, slices.Sorted(maps.Keys(l)))
		}
		if i > 0 && l[name].Began.Before(l[steps[i-1]].Ended) {
			t.Fatalf("%q began before %q had ended", name, steps[i-1])
		}
	}
}

type quiet struct{}

func (quiet) Began(*engine.Step)         {}
func (quiet) Noted(*engine.Step, string) {}
func (quiet) Ended(*engine.Step, error)  {}

// registered returns a Ready node that Strake has claimed and given its metadata.
func registered(name string, address netip.Addr, metadata kube.Metadata) kube.Node {
	var owned []string
	for _, field := range (kube.Node{}).Compare(metadata) {
		owned = append(owned, field.Path)
	}
	annotations := map[string]string{claimMark: name}
	if len(owned) > 0 {
		annotations["strake.dev/owned"] = strings.Join(owned, ",")
	}
	maps.Copy(annotations, metadata.Annotations)
	return kube.Node{
		Name: name, MachineID: name, InternalIP: address, Ready: true,
		Labels: maps.Clone(metadata.Labels), Annotations: annotations, Taints: metadata.Taints,
	}
}

const claimMark = "strake.dev/machine-id"
