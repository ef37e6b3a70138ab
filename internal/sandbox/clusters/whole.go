package clusters

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"k8s.io/client-go/tools/clientcmd"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/release/bundle"
	"github.com/strake-k8s/strake/internal/sandbox"
)

// whole is a cluster of local machines.
type whole struct {
	strake         Strake
	parent, folder string
	access         sandbox.Access
}

// Prepare fills the cache with what whole clusters are made of.
func Prepare(ctx context.Context, strake Strake) error {
	w := whole{strake: strake}
	if err := w.describe(sandbox.Cluster{}); err != nil {
		return err
	}
	defer os.RemoveAll(w.folder)
	_, err := w.run(ctx, "bundle", "create")
	return err
}

func (w *whole) describe(want sandbox.Cluster) (err error) {
	if w.folder == "" {
		if w.folder, err = os.MkdirTemp(w.parent, "cluster-"); err != nil {
			return err
		}
	}
	file := v1.Cluster{
		APIVersion: "strake/v1", Kind: "Cluster", Name: "managed", Stopped: want.Stopped,
		Provider:   v1.Provider{Local: &v1.Local{Egress: new(false)}},
		Kubernetes: v1.Kubernetes{Version: version, Storage: new(false), Metrics: new(false), LoadBalancer: &v1.ServiceLoadBalancer{Enabled: new(false)}},
		Pools:      map[string]v1.Pool{"control": {Role: v1.RoleControlPlane, Count: new(1)}},
	}
	if len(want.ControlPlanes) > 0 {
		nodes := map[string]v1.Node{}
		for _, node := range want.ControlPlanes {
			nodes[node] = v1.Node{}
		}
		file.Pools["control"] = v1.Pool{Role: v1.RoleControlPlane, Nodes: nodes}
	}
	for _, pool := range want.Workers {
		// A pool for each node, since a group has no name here that would outlast the removal of another.
		for _, node := range pool.Nodes {
			file.Pools[node] = v1.Pool{
				Settings: v1.Settings{Labels: pool.Labels, Taints: pool.Taints}, Nodes: map[string]v1.Node{node: {}},
			}
		}
	}
	data, err := json.Marshal(file)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(w.folder, "cluster.yaml"), data, 0o600)
}

// version is that of whole clusters: the last that conda-forge has, so that they can be made with no registry in reach.
const version = "1.34.3"

func (w *whole) run(ctx context.Context, args ...string) ([]byte, error) {
	var stderr bytes.Buffer
	command := w.strake(ctx, args...)
	command.Dir, command.Stderr, command.SysProcAttr = w.folder, &stderr, background()
	command.Env = append(command.Environ(),
		"STRAKE_LOCAL_DIR="+filepath.Join(w.folder, "machines"), "XDG_CONFIG_HOME="+filepath.Join(w.folder, "config"))
	output, err := command.Output()
	if err != nil {
		return nil, fmt.Errorf("strake %s, for a local cluster: %w\n%s", args[0], err, stderr.Bytes()[max(0, stderr.Len()-2000):])
	}
	return output, nil
}

func (w *whole) become(ctx context.Context, want sandbox.Cluster) error {
	if err := w.describe(want); err != nil {
		return err
	}
	// The add-ons in the cluster are its user's, and a whole apply would take them for ones that left the file.
	if _, err := w.run(ctx, "apply", "--yes", "--until", "kubernetes"); err != nil {
		return fmt.Errorf("%w\n`strake-sandbox prepare` downloads what such a cluster needs", err)
	}
	if want.Stopped {
		return nil
	}
	if err := w.offerBusybox(ctx, want); err != nil || w.access.Server != "" {
		return err
	}
	kubeconfig, err := w.run(ctx, "kubeconfig")
	if err != nil {
		return err
	}
	config, err := clientcmd.RESTConfigFromKubeConfig(kubeconfig)
	if err == nil {
		w.access = sandbox.Access{Server: config.Host, CA: config.CAData, Cert: config.CertData, Key: config.KeyData}
	}
	return err
}

// offerBusybox stands in for the registry from which a platform's nodes pull the image of `strake verify`.
func (w *whole) offerBusybox(ctx context.Context, want sandbox.Cluster) error {
	nodes := slices.Clone(want.ControlPlanes)
	if len(nodes) == 0 {
		nodes = []string{"managed-control-1"}
	}
	for _, pool := range want.Workers {
		nodes = append(nodes, pool.Nodes...)
	}
	script := `for ref in $(ctr -n k8s.io images ls -q | grep /busybox: | grep -vF ` + bundle.UpstreamBusybox + `); do ctr -n k8s.io images tag --force "$ref" ` +
		bundle.UpstreamBusybox + `; done`
	for _, node := range nodes {
		if _, err := w.run(ctx, "ssh", node, "--", script); err != nil {
			return err
		}
	}
	return nil
}

func (w *whole) remove(ctx context.Context) error {
	if w.folder == "" {
		return nil
	}
	if _, err := w.run(ctx, "destroy", "--yes"); err != nil {
		return err
	}
	folder := w.folder
	w.folder, w.access = "", sandbox.Access{}
	return os.RemoveAll(folder)
}
