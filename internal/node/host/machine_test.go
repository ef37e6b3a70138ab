package host

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	diagnose "github.com/strake-k8s/strake/internal/node/diagnose/agent"
	"github.com/strake-k8s/strake/internal/node/host/agent"
	"github.com/strake-k8s/strake/internal/node/remote"
	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/node/system"
	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/testenv/sandboxed"
)

// machine is a throw-away root with no packages, no swap and known network files, and the spec for it.
type machine struct {
	*sandboxed.Host

	t    *testing.T
	spec Spec
}

// Steps that stand for those of other packages.
var (
	touch     = rpc.Method[string, rpc.None]{Name: "test.touch"}
	needsFile = rpc.Method[string, rpc.None]{Name: "test.needsFile", ReadOnly: true}
)

func TestMain(m *testing.M) {
	sandboxed.Main(m, agent.Handlers, diagnose.Handlers, func(system.Systemd) []rpc.Handler {
		return []rpc.Handler{
			rpc.Do(touch, func(_ context.Context, path string) error { return os.WriteFile(path, nil, 0o644) }),
			rpc.Do(needsFile, func(_ context.Context, path string) error { _, err := os.Stat(path); return err }),
		}
	})
}

// containerd stands in for the real one. It runs a user's pod, the API server and etcd, each with one container.
type containerd struct {
	cri.UnimplementedRuntimeServiceServer

	cgroupfs atomic.Bool
	// refusals is how many more times it does not answer.
	refusals atomic.Int32
	mu       sync.Mutex
	stops    []string
}

var pods = []string{"web", "kube-apiserver-n1", "etcd-n1"}

func labelsOf(pod string) map[string]string {
	return map[string]string{"io.kubernetes.pod.namespace": "kube-system", "io.kubernetes.pod.name": pod}
}

func (c *containerd) Status(_ context.Context, request *cri.StatusRequest) (*cri.StatusResponse, error) {
	if c.refusals.Add(-1) >= 0 || !request.GetVerbose() {
		return nil, errors.New("not now")
	}
	return &cri.StatusResponse{
		Status: &cri.RuntimeStatus{Conditions: []*cri.RuntimeCondition{{Type: cri.RuntimeReady, Status: true}}},
		Info:   map[string]string{"config": fmt.Sprintf(`{"options":{"SystemdCgroup":%t},"systemdCgroup":false}`, !c.cgroupfs.Load())},
	}, nil
}

func (c *containerd) ListContainers(context.Context, *cri.ListContainersRequest) (*cri.ListContainersResponse, error) {
	var list cri.ListContainersResponse
	for _, pod := range pods {
		list.Containers = append(list.Containers, &cri.Container{
			Id: pod, Labels: labelsOf(pod), Annotations: map[string]string{"io.kubernetes.pod.terminationGracePeriod": "200"},
		})
	}
	return &list, nil
}

func (c *containerd) ListPodSandbox(context.Context, *cri.ListPodSandboxRequest) (*cri.ListPodSandboxResponse, error) {
	var list cri.ListPodSandboxResponse
	for _, pod := range pods {
		list.Items = append(list.Items, &cri.PodSandbox{Id: pod, Labels: labelsOf(pod)})
	}
	return &list, nil
}

func (c *containerd) StopContainer(_ context.Context, request *cri.StopContainerRequest) (*cri.StopContainerResponse, error) {
	c.stopped(fmt.Sprintf("container %s in %ds", request.GetContainerId(), request.GetTimeout()))
	return &cri.StopContainerResponse{}, nil
}

func (c *containerd) StopPodSandbox(_ context.Context, request *cri.StopPodSandboxRequest) (*cri.StopPodSandboxResponse, error) {
	c.stopped("sandbox " + request.GetPodSandboxId())
	return &cri.StopPodSandboxResponse{}, nil
}

// stopped notes stops, and returns all so far, each where it first came.
func (c *containerd) stopped(what ...string) []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stops = distinct(append(c.stops, what...))
	return c.stops
}

func testSpec(kubernetes bool) Spec {
	c := &config.Cluster{Cluster: v1.Cluster{Name: "demo", Kubernetes: v1.Kubernetes{
		Install: &kubernetes, PodCIDR: "10.244.0.0/16", ServiceCIDR: "10.96.0.0/16", CNI: v1.CNIVXLAN,
	}}}
	return Spec{Cluster: c, Node: config.Node{Name: "n1"}, Address: netip.MustParseAddr("10.77.0.11"), Pause: "registry.invalid/pause:3.10"}
}

func newMachine(t *testing.T) *machine {
	t.Parallel()
	testenv.Program(t, "dpkg-query")
	w := &machine{Host: sandboxed.New(t), t: t, spec: testSpec(false)}
	w.Sh(`for dir in /var/lib/dpkg /var/lib/apt /var/cache/apt /etc/apt /etc/systemd/system /sys/module /opt /home; do
			mkdir -p $dir; mount -t tmpfs -o mode=755 empty $dir
		done
		mkdir -p /var/lib/dpkg/{info,updates} /var/lib/apt/lists/partial /etc/apt/{apt.conf,preferences,sources.list}.d
		: >/var/lib/dpkg/status
		rm -rf /etc/{resolv.conf,hosts,fstab,cloud,dhcp,dhcpcd.conf,NetworkManager,containerd,kubernetes} /var/lib/strake /usr/lib/cni
		printf 'ID=debian\nVERSION_ID="12"\n' >/etc/os-release
		echo before >/etc/hostname
		echo 127.0.0.1 localhost >/etc/hosts
		echo nameserver 10.77.0.1 >/etc/resolv.conf
		echo Filename Type Size Used Priority >/run/swaps
		mount --bind /run/swaps /proc/swaps`)
	return w
}

// installed enters packages into dpkg's database.
func (w *machine) installed(names ...string) {
	w.Sh(`for name in ` + remote.Quote(names...) + `; do
		printf 'Package: %s\nStatus: install ok installed\nVersion: 1\nArchitecture: all\nMaintainer: t\nDescription: t\n\n' "$name"
		: >"/var/lib/dpkg/info/$name.list"; : >"/var/lib/dpkg/info/$name.md5sums"
	done >>/var/lib/dpkg/status`)
}

func (w *machine) unit(name string) {
	w.Write("/etc/systemd/system/"+name, "[Service]\nExecStart=/bin/true\n")
}

// withKubernetes gives the machine what Kubernetes' parts act on.
func (w *machine) withKubernetes() *containerd {
	w.spec = testSpec(true)
	w.unit("containerd.service")
	w.Stub("modprobe", `mkdir "/sys/module/$2"`)
	w.Sh(`mount -t tmpfs fixture /proc/sys/net; cd /proc/sys/net; mkdir ipv4 bridge
		echo 0 | tee ipv4/ip_forward >bridge/bridge-nf-call-iptables
		mkdir -p /run/containerd /usr/lib/cni; touch /usr/lib/cni/{bridge,loopback}; rm -rf /lib/modules`)

	runtime, server := &containerd{}, grpc.NewServer()
	cri.RegisterRuntimeServiceServer(server, runtime)
	listener, err := new(net.ListenConfig).Listen(w.t.Context(), "unix", w.Socket("/run/containerd/containerd.sock"))
	if err != nil {
		w.t.Fatal(err)
	}
	go func() { _ = server.Serve(listener) }()
	w.t.Cleanup(server.Stop)
	return runtime
}

func (w *machine) facts() *Facts {
	w.t.Helper()
	f, err := Observe(w.t.Context(), w)
	if err != nil {
		w.t.Fatal(err)
	}
	return f
}

// plan returns the items that change, in an order that they can be applied in.
func (w *machine) plan() []Item {
	w.t.Helper()
	items, err := Items(w.spec, w.facts())
	if err != nil {
		w.t.Fatal(err)
	}
	items = slices.DeleteFunc(items, func(item Item) bool { return item.Action == engine.None })
	var order []Item
	for len(items) > 0 {
		i := slices.IndexFunc(items, func(item Item) bool {
			return !slices.ContainsFunc(items, func(other Item) bool { return slices.Contains(item.Needs, other.Address) })
		})
		order = append(order, items[i])
		items = slices.Delete(items, i, i+1)
	}
	return order
}

func (w *machine) try(ctx context.Context) error {
	w.t.Helper()
	for _, item := range w.plan() {
		if err := item.Change.Apply(ctx, nil, w); err != nil {
			return err
		}
	}
	return nil
}

// apply applies the plan, and checks that the next one is empty.
func (w *machine) apply() {
	w.t.Helper()
	if err := w.try(w.t.Context()); err != nil {
		w.t.Fatal(err)
	}
	if left := describe(w.plan()); left != "" {
		w.t.Fatalf("the second plan is not empty:\n%s", left)
	}
}

// repair checks that the plan mentions each of parts, and applies it.
func (w *machine) repair(parts ...string) {
	w.t.Helper()
	contains(w.t, describe(w.plan()), parts...)
	w.apply()
}

func (w *machine) fails(parts ...string) {
	w.t.Helper()
	failsWith(w.t, w.try(w.t.Context()), parts...)
}

func (w *machine) holds(path, want string) {
	w.t.Helper()
	if got := w.Read(path); got != want {
		w.t.Errorf("%s holds %q, want %q", path, got, want)
	}
}

func (w *machine) gone(paths ...string) {
	w.t.Helper()
	for _, path := range paths {
		if w.Exists(path) {
			w.t.Errorf("%s exists", path)
		}
	}
}

func (w *machine) service(name string, service v1.Service) {
	if w.spec.Node.Services == nil {
		w.spec.Node.Services = map[string]v1.Service{}
	}
	w.spec.Node.Services[name] = service
}

func text(content string) v1.File { return v1.File{Content: &content} }

func describe(items []Item) string {
	var lines strings.Builder
	for _, item := range items {
		lines.WriteString(string(item.Action) + " " + string(item.Address) + ": " + item.Reason)
		for _, field := range item.Fields {
			lines.WriteString("; " + field.Path + ": " + field.From + " -> " + field.To)
		}
		lines.WriteString("\n")
	}
	return lines.String()
}

func contains(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%q is missing from:\n%s", part, got)
		}
	}
}

func lacks(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(got, part) {
			t.Errorf("%q is in:\n%s", part, got)
		}
	}
}

func failsWith(t *testing.T, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error; want one with %q", parts)
	}
	contains(t, err.Error(), parts...)
}

// counter counts the calls that pass through it.
type counter struct {
	rpc.Caller

	calls atomic.Int32
}

func (c *counter) Call(ctx context.Context, call rpc.Outgoing) (json.RawMessage, error) {
	c.calls.Add(1)
	return c.Caller.Call(ctx, call)
}
