//go:build cluster && linux

package e2e

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/test/lab"
)

// withEarlierStrake returns the cluster as the last release before strake-node works on it.
func (c cluster) withEarlierStrake() cluster {
	c.t.Helper()
	dir, err := filepath.EvalSymlinks(filepath.Join(filepath.Dir(c.Strake), "earlier"))
	if err != nil {
		testenv.Skip(c.t, "it needs `make cache`")
	}
	c.Strake = filepath.Join(dir, "strake")
	// Its cache goes by version alone, so what a mirror has served must not get into the shared one.
	c.Env = []string{"STRAKE_CACHE_DIR=" + filepath.Join(dir, "cache")}
	return c
}

func TestTakeOverAClusterOfTheEarlierStrake(t *testing.T) {
	ctx := t.Context()
	c := withoutMirror(t, "testdata/takeover.yaml")
	earlier := c.withEarlierStrake()
	earlier.strake("apply", "--yes")
	status, err := earlier.Status(ctx)
	c.must(err)
	var nodes []string
	for _, node := range status.Nodes {
		nodes = append(nodes, node.Name)
	}
	c.must(earlier.FetchKubeconfig(ctx))
	c.must(c.AwaitReady(ctx, nodes))
	for _, node := range nodes {
		earlier.on(node, "ctr -n k8s.io images tag "+c.busybox()+" "+lab.Busybox)
	}
	c.kubectl("create", "configmap", "in-time")
	earlier.strake("backup", "-o", "old.backup")
	c.kubectl("create", "configmap", "too-late")

	worker := status.Nodes[len(nodes)-1]
	seen, err := c.Under(ctx, "old", worker.Address, func() error {
		c.stage("the first apply")
		before := c.running(nodes)
		checkConnections := c.keepsConnecting(worker.Name)
		t.Log(c.strake("plan"))
		c.applies()
		checkConnections()
		if after := c.running(nodes); after != before {
			t.Errorf("the nodes ran\n%s\nand now run\n%s", before, after)
		}
		return nil
	})
	c.must(err)
	t.Log(seen)
	if seen.Writes == 0 || seen.Lost > 0 || seen.Failed != nil || max(seen.APIGap, seen.ServiceGap) > 5*time.Second {
		t.Errorf("want no request lost and no gap over 5s: %s: %v", seen, seen.Failed)
	}
	for _, node := range nodes {
		if left := c.on(node, "grep -lxs -e haproxy -e kubectl /proc/[0-9]*/comm; ls -d /etc/strake/*.cfg /usr/local/sbin/strake-* 2>/dev/null; true"); left != "" {
			t.Errorf("%s still has %s", node, left)
		}
		c.agentsAreSmall(node)
	}

	c.stage("damage the pod network")
	c.repairsPodNetwork(worker.Name)
	c.works("old-workers-1", "old-workers-2")

	c.stage("restore the earlier Strake's backup")
	c.strake("restore", "old.backup", "--yes")
	c.must(c.FetchKubeconfig(ctx))
	c.kubectl("get", "configmap", "in-time")
	_, err = c.Kubectl(ctx, "get", "configmap", "too-late")
	testenv.WantError(t, err, "NotFound")
	c.membersMatch(3)
	c.strake("verify")
}

// running describes the nodes' containerd, kubelet and containers, and the kubelet's connection to the API proxy.
func (c cluster) running(nodes []string) string {
	c.t.Helper()
	var all []string
	for _, node := range nodes {
		all = append(all, node, c.on(node, `systemctl show -p InvocationID containerd kubelet; ctr -n k8s.io tasks ls | sort
ss -Htnp state established dst 127.0.0.1:6444 | awk '/"kubelet"/ { print $3 }' | sort`))
	}
	return strings.Join(all, "\n")
}

// keepsConnecting has a node call its API proxy, on a new connection each time. The function that it returns ends that,
// and checks that every call was answered.
func (c cluster) keepsConnecting(node string) func() {
	c.t.Helper()
	c.on(node, `systemd-run --unit caller sh -c 'while sleep 0.05; do
curl -s -m 20 -o /dev/null -w "%{http_code}\n" --cacert /etc/kubernetes/pki/ca.crt https://127.0.0.1:6444/version; done >/run/answers'`)
	return func() {
		c.t.Helper()
		if answers := c.on(node, "systemctl stop caller; sort -u /run/answers"); answers != "200" {
			c.t.Errorf("new connections to the proxy got the answers %q, where 000 is none", answers)
		}
	}
}
