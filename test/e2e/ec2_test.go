//go:build cluster && linux

package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/testenv"
)

func TestEC2(t *testing.T) {
	if cacheEC2Bundle(t); !inSandbox(t) {
		return
	}
	c := simulated(t, "../../examples/ec2.yaml")
	c.must(c.Edit("count: 2", "count: 1"))
	c.must(c.TurnOff("storage"))
	ec2Serves(c, "demo-apps-1", "/srv/data", "https")

	c.stage("replace a private worker, whose disk is kept, and grow that")
	c.on("demo-apps-1", "echo kept | sudo tee /srv/data/mark")
	c.applies("--replace", "demo-apps-1")
	c.must(c.Edit("size: 50Gi", "size: 60Gi, keep: false"))
	c.applies()
	if got := c.on("demo-apps-1", "cat /srv/data/mark; lsblk -nro SIZE $(findmnt -no SOURCE /srv/data)"); got != "kept\n60G" {
		t.Errorf("the disk has %q", got)
	}
	leavesNothing(c)
}

func TestEC2Sample(t *testing.T) {
	sample := testenv.Shared(t, "examples/ec2.yaml")
	if !inSandbox(t) {
		return
	}
	c := withoutControllers(t, sample)
	ec2Serves(c, "shop-workers-1", "/var/lib/data", "web")
	if got := c.on("shop-workers-2", "findmnt -no FSTYPE /var/lib/data"); got != "xfs" {
		t.Errorf("the data disk is %q", got)
	}
	leavesNothing(c)
}

// ec2Serves makes a cluster whose file forwards a balancer to the NodePort 30443, and tries the ways in.
func ec2Serves(c cluster, worker, mount, balancer string) {
	c.stage("create")
	c.applies()
	c.strake("verify")
	c.on(worker, "mountpoint "+mount)
	var status struct {
		Outputs struct{ LoadBalancers map[string]string }
	}
	c.must(json.Unmarshal([]byte(c.strake("status", "-o", "json")), &status))
	api, site := status.Outputs.LoadBalancers["kubernetes-api"], status.Outputs.LoadBalancers[balancer]

	c.stage("the load balancers")
	c.must(c.FetchKubeconfig(c.t.Context()))
	if server := c.kubectl("config", "view", "-o", "jsonpath={.clusters[0].cluster.server}"); server != "https://"+api || !strings.Contains(api, "elb") {
		c.t.Fatalf("the kubeconfig points at %s, and the load balancer is %s", server, api)
	}
	c.kubectl("run", "site", "--image", c.busybox(), "--labels", "app=site",
		"--overrides", `{"spec": {"terminationGracePeriodSeconds": 0}}`,
		"--command", "--", "sh", "-c", "hostname >/tmp/index.html; exec httpd -f -p 8080 -h /tmp")
	c.kubectl("create", "service", "nodeport", "site", "--tcp", "80:8080", "--node-port", "30443")
	c.eventually(func(ctx context.Context) error { return answersSite(ctx, site) })
	c.must(connectsFromOutside(c.t.Context(), 0, site))
	if err := connectsFromOutside(c.t.Context(), 0, api); !os.IsTimeout(err) || errors.As(err, new(*net.DNSError)) {
		c.t.Errorf("the load balancer does not keep an outside host from the API: %v", err)
	}
	c.kubectl("delete", "pod/site", "service/site")
}
