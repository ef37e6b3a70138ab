package connect

import (
	"context"
	"io"
	"time"

	"k8s.io/client-go/rest"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/kube/addon"
	"github.com/strake-k8s/strake/internal/kube/addon/builtin"
	"github.com/strake-k8s/strake/internal/kube/backup"
	"github.com/strake-k8s/strake/internal/kube/etcd"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
	"github.com/strake-k8s/strake/internal/provider"
)

// Clients makes the clients of a running cluster.
type Clients interface {
	// API sends nothing yet.
	API(target Target) (API, error)
	// Etcd reaches the member on the target's machine. It needs no quorum.
	Etcd(ctx context.Context, target Target) (Etcd, error)
	// EtcdData is backup.Archive.Restore: it has etcd's libraries build a member's data folder.
	EtcdData(archive *backup.Archive, member backup.Member) (io.Reader, error)
}

// Target is a server, and the way to it.
type Target struct {
	// Machine is where the server runs. It has no ID for a client that any API server may serve.
	Machine     provider.Machine
	Credentials kubeadm.Credentials
	Dial        kube.Dial
}

// API is what Strake asks of Kubernetes. kube.Client describes the methods that have no comment here.
type API interface {
	Ping(ctx context.Context) error
	Close()
	Nodes
	Workloads
	System
	Objects
	Health
	Secrets
	Diagnostics

	// SurveyBuiltins is builtin.Read.
	SurveyBuiltins(ctx context.Context, file *config.Cluster) (builtin.Survey, error)
	// ObserveAddons is addon.Set.Observe.
	ObserveAddons(ctx context.Context, set *addon.Set) (*addon.Observed, error)
	// RESTConfig is for the steps of add-ons, which have clients of their own.
	RESTConfig() *rest.Config

	// Server names this client's API server, for the two methods below.
	Server(name string) kube.Server
	RemovedAPIWarnings(ctx context.Context, servers []kube.Server, version string) []string
	Verify(ctx context.Context, step *engine.Step, image string, on kube.Features, report func(kube.Check), servers ...kube.Server) error
}

// Nodes reads and changes Node objects.
type Nodes interface {
	Nodes(ctx context.Context) (map[string]kube.Node, error)
	Node(ctx context.Context, name string) (node kube.Node, found bool, err error)
	Claim(ctx context.Context, node kube.Node) error
	SetMetadata(ctx context.Context, name string, want kube.Metadata) error
	NoteCRISocket(ctx context.Context, name, socket string) error
	DeleteNode(ctx context.Context, node kube.Node) error
	IssueIdentity(ctx context.Context, node string, timeout time.Duration) (kube.Identity, error)
	WaitReady(ctx context.Context, name, version string, timeout time.Duration) error
	WaitAlive(ctx context.Context, name string, since time.Time, timeout time.Duration) error
}

// Workloads moves the users' pods off a node.
type Workloads interface {
	Budgets(ctx context.Context) ([]kube.Blocker, error)
	LocalVolumes(ctx context.Context) (map[string][]kube.LocalVolume, error)
	Drain(ctx context.Context, step *engine.Step, name string, options kube.DrainOptions) ([]kube.Workload, error)
	Uncordon(ctx context.Context, name string) error
	WaitEvictedReady(ctx context.Context, step *engine.Step, workloads []kube.Workload, timeout time.Duration) error
}

// System looks after Kubernetes' own pods and objects.
type System interface {
	// Marks returns the ConfigMap that records how far the cluster as a whole has been brought. It is empty if there is none.
	Marks(ctx context.Context) (map[string]string, error)
	// WriteMark sets one key of it.
	WriteMark(ctx context.Context, key, value string) error

	Granted(ctx context.Context, agent kube.Agent) (bool, error)
	Grant(ctx context.Context, agent kube.Agent) error
	Policies(ctx context.Context) ([]string, error)
	HasKubeletBinding(ctx context.Context) (bool, error)
	EnsureKubeletBinding(ctx context.Context) error
	DeleteTokens(ctx context.Context, node string) error
	NeedsCoreDNSFix(ctx context.Context, tag string) (bool, error)
	FixCoreDNS(ctx context.Context, tag string) error
	// RestartKubeProxy does what `kubectl rollout restart` does. kube-proxy reads its configuration only as it starts.
	RestartKubeProxy(ctx context.Context) error

	WaitMirrorPods(ctx context.Context, node string, timeout time.Duration) error
	WaitControlPlanePods(ctx context.Context, step *engine.Step, node string, swapped map[string]time.Time, timeout time.Duration) error
	WaitSystemPods(ctx context.Context, step *engine.Step, timeout time.Duration) error
}

// Etcd is one member of etcd. etcd.Client describes each method.
type Etcd interface {
	EtcdSpace
	EtcdSecrets
	Versions() etcd.Versions
	Members(ctx context.Context) ([]etcd.Member, error)
	Healthy(ctx context.Context) error
	Remove(ctx context.Context, id uint64) error
	MoveLeaderAway(ctx context.Context) error
	FlushLog(ctx context.Context, snapshotCount int) error
	Snapshot(ctx context.Context, w io.Writer) error
	Close()
}
