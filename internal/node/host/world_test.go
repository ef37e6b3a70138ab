package host

import (
	"context"
	"net"
	"net/netip"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/wrapperspb"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/remote"
	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/testenv/sandboxed"
)

// world is a throw-away root with no packages, no swap and known network files, and the spec for it.
type world struct {
	*sandboxed.Host

	t    *testing.T
	spec Spec
	// answerCRI answers every call to containerd but Status. It is set before withKubernetes.
	answerCRI func(method string, stream grpc.ServerStream) error
}

func testSpec(kubernetes bool) Spec {
	c := &config.Cluster{Cluster: v1.Cluster{Name: "demo", Kubernetes: v1.Kubernetes{
		Install: &kubernetes, PodCIDR: "10.244.0.0/16", ServiceCIDR: "10.96.0.0/16", CNI: v1.CNIVXLAN,
	}}}
	return Spec{Cluster: c, Node: config.Node{Name: "n1"}, Address: netip.MustParseAddr("10.77.0.11"), Pause: "registry.invalid/pause:3.10"}
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	testenv.Program(t, "dpkg-query")
	w := &world{Host: sandboxed.New(t), t: t, spec: testSpec(false)}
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
func (w *world) installed(names ...string) {
	w.Sh(`for name in ` + remote.Quote(names...) + `; do
		printf 'Package: %s\nStatus: install ok installed\nVersion: 1\nArchitecture: all\nMaintainer: t\nDescription: t\n\n' "$name"
		: >"/var/lib/dpkg/info/$name.list"; : >"/var/lib/dpkg/info/$name.md5sums"
	done >>/var/lib/dpkg/status`)
}

func (w *world) unit(name string) {
	w.Write("/etc/systemd/system/"+name, "[Service]\nExecStart=/bin/true\n")
}

// withKubernetes gives the world what Kubernetes' parts act on. A gRPC server stands in for containerd, and the result
// sets the cgroup driver that it reports.
func (w *world) withKubernetes() (systemdCgroup *atomic.Bool) {
	testenv.Program(w.t, "curl")
	w.spec = testSpec(true)
	w.unit("containerd.service")
	w.Stub("modprobe", `mkdir "/sys/module/$2"`)
	w.Sh(`mount -t tmpfs fixture /proc/sys/net; cd /proc/sys/net; mkdir ipv4 bridge
		echo 0 | tee ipv4/ip_forward >bridge/bridge-nf-call-iptables
		mkdir -p /run/containerd /usr/lib/cni; touch /usr/lib/cni/{bridge,loopback}; rm -rf /lib/modules`)

	systemdCgroup = &atomic.Bool{}
	systemdCgroup.Store(true)
	server := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		if method, _ := grpc.MethodFromServerStream(stream); w.answerCRI != nil && path.Base(method) != "Status" {
			return w.answerCRI(path.Base(method), stream)
		}
		// Like StatusRequest, this message has one field, a boolean.
		var verbose wrapperspb.BoolValue
		if err := stream.RecvMsg(&verbose); err != nil {
			return err
		}
		if method, _ := grpc.MethodFromServerStream(stream); method != "/runtime.v1.RuntimeService/Status" || !verbose.GetValue() {
			w.t.Errorf("containerd was asked %s, verbose %v", method, verbose.GetValue())
		}
		if systemdCgroup.Load() {
			return stream.SendMsg(wrapperspb.String(`RuntimeReady {"options":{"SystemdCgroup":true},"systemdCgroup":false}`))
		}
		return stream.SendMsg(wrapperspb.String(`RuntimeReady {"options":{"SystemdCgroup":false},"systemdCgroup":false}`))
	}))
	listener, err := new(net.ListenConfig).Listen(w.t.Context(), "unix", w.Socket("/run/containerd/containerd.sock"))
	if err != nil {
		w.t.Fatal(err)
	}
	go func() { _ = server.Serve(listener) }()
	w.t.Cleanup(server.Stop)
	return systemdCgroup
}

func (w *world) facts() *Facts {
	w.t.Helper()
	f, err := Observe(w.t.Context(), w)
	if err != nil {
		w.t.Fatal(err)
	}
	return f
}

// plan returns the items that change, in an order that they can be applied in.
func (w *world) plan() []Item {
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

func (w *world) try(ctx context.Context) error {
	w.t.Helper()
	for _, item := range w.plan() {
		if err := item.Apply(ctx, nil, w); err != nil {
			return err
		}
	}
	return nil
}

// apply applies the plan, and checks that the next one is empty.
func (w *world) apply() {
	w.t.Helper()
	if err := w.try(w.t.Context()); err != nil {
		w.t.Fatal(err)
	}
	if left := describe(w.plan()); left != "" {
		w.t.Fatalf("the second plan is not empty:\n%s", left)
	}
}

// mend checks that the plan mentions each of parts, and applies it.
func (w *world) mend(parts ...string) {
	w.t.Helper()
	contains(w.t, describe(w.plan()), parts...)
	w.apply()
}

func (w *world) fails(parts ...string) {
	w.t.Helper()
	failsWith(w.t, w.try(w.t.Context()), parts...)
}

func (w *world) holds(path, want string) {
	w.t.Helper()
	if got := w.Read(path); got != want {
		w.t.Errorf("%s holds %q, want %q", path, got, want)
	}
}

func (w *world) gone(paths ...string) {
	w.t.Helper()
	for _, path := range paths {
		if w.Exists(path) {
			w.t.Errorf("%s exists", path)
		}
	}
}

func (w *world) service(name string, service v1.Service) {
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

// counter counts the commands that pass through it.
type counter struct {
	remote.Runner

	commands atomic.Int32
}

func (c *counter) Run(ctx context.Context, command remote.Command) ([]byte, error) {
	c.commands.Add(1)
	return c.Runner.Run(ctx, command)
}
