package stage_test

import (
	"context"
	_ "embed"
	"encoding/json"
	"io"
	"net"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/host"
	hostagent "github.com/strake-k8s/strake/internal/node/host/agent"
	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/node/stage"
	"github.com/strake-k8s/strake/internal/node/stage/agent"
	"github.com/strake-k8s/strake/internal/release/bundle"
	"github.com/strake-k8s/strake/internal/release/bundle/bundletest"
	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/testenv/sandboxed"
)

const version = "1.34.3"

//go:embed testdata/ctr.sh
var ctr string

func TestMain(m *testing.M) { sandboxed.Main(m, hostagent.Handlers, agent.Handlers) }

// node is a throw-away root that notes what it is sent.
type node struct {
	*sandboxed.Host
	t *testing.T
	// sent holds the steps that had input.
	sent []string
	// tamper stands between a step's input and the node.
	tamper func(step string, in io.Reader) io.Reader
}

func newNode(t *testing.T) *node {
	t.Helper()
	n := &node{Host: sandboxed.New(t), t: t}
	n.Sh("rm -rf /opt/strake /var/lib/containerd /usr/local/bin/{kubelet,crictl} /usr/bin/crictl /etc/crictl.yaml")
	return n
}

func (n *node) withContainerd() *node {
	n.Stub("ctr", ctr)
	n.Sh("mkdir -p /run/containerd")
	socket := bundletest.Must(new(net.ListenConfig).Listen(n.t.Context(), "unix", n.Socket("/run/containerd/containerd.sock")))
	n.t.Cleanup(func() { socket.Close() })
	return n
}

func (n *node) Call(ctx context.Context, call rpc.Outgoing) (json.RawMessage, error) {
	if call.Stream != nil {
		n.sent = append(n.sent, call.Step)
		if n.tamper != nil {
			call.Stream = n.tamper(call.Step, call.Stream)
		}
	}
	return n.Host.Call(ctx, call)
}

func (n *node) facts() *host.Facts {
	n.t.Helper()
	section := stage.Section()
	response, err := n.Call(n.t.Context(), rpc.Outgoing{Invocation: section, ReadOnly: true})
	testenv.Must(n.t, err)
	return &host.Facts{Sections: map[string]string{section.Method: string(response)}}
}

func specOf(c *config.Cluster, cache string) stage.Spec {
	return stage.Spec{
		Node: c.Nodes[0], Profile: bundletest.Must(bundle.Describe(c)),
		Store: bundle.NewStore(cache, c), Transfer: c.Bundle.Transfer,
	}
}

func (n *node) plan(spec stage.Spec) host.Item {
	n.t.Helper()
	return stage.Item(spec, n.facts())
}

func (n *node) apply(spec stage.Spec) error {
	n.sent = nil
	return stage.Item(spec, nil).Change.Apply(n.t.Context(), nil, n)
}

// converge checks the plan, applies it, and checks what was sent and that the next plan is empty.
func (n *node) converge(spec stage.Spec, action engine.Action, reason string, sent ...string) {
	n.t.Helper()
	if item := n.plan(spec); item.Action != action || !strings.Contains(item.Reason, reason) {
		n.t.Fatalf("the plan is %+v, want %s: %s", item.Diff, action, reason)
	}
	if err := n.apply(spec); err != nil {
		n.t.Fatal(err)
	}
	if !slices.Equal(n.sent, sent) {
		n.t.Errorf("sent %q, want %q", n.sent, sent)
	}
	if item := n.plan(spec); item.Action != engine.None {
		n.t.Fatalf("the second plan is %+v", item.Diff)
	}
	for _, name := range spec.Profile.Binaries() {
		want := spec.Profile.Version
		if name == bundle.Crictl {
			want = spec.Profile.Crictl
		}
		if out := n.Sh(path.Join(stage.Dir(spec.Profile.Version), name)); !strings.HasPrefix(out, name+" "+want) {
			n.t.Errorf("%s says %s", name, out)
		}
	}
}

// wantImages compares the stand-in's folder of images, or of pinned images.
func (n *node) wantImages(folder string, want ...string) {
	n.t.Helper()
	got := strings.Fields(n.Sh("ls /var/lib/containerd/" + folder + " | tr + /"))
	slices.Sort(got)
	if want = slices.Compact(slices.Sorted(slices.Values(want))); !slices.Equal(got, want) {
		n.t.Errorf("%s: %q, want %q", folder, got, want)
	}
}

// wantFiles compares the version's folder, but for Strake's records.
func (n *node) wantFiles(want string) {
	n.t.Helper()
	if got := strings.Fields(n.Sh("ls -A " + stage.Dir(version) + " | sed '/^.kube\\|^.crictl\\|^.images\\|^.staged/d'")); strings.Join(got, " ") != want {
		n.t.Errorf("the node has %q, want %q", got, want)
	}
}
