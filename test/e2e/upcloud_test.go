//go:build cluster && linux

package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/strake-k8s/strake/internal/sandbox"
	"github.com/strake-k8s/strake/internal/testenv"
)

func TestUpCloud(t *testing.T) {
	if !inSandbox(t) {
		return
	}
	c := withoutControllers(t, "../../examples/upcloud.yaml")
	upcloudServes(c, "harbour-control-1", "harbour-web-1", "web", "dropped")

	c.stage("lock Strake out, and let it in again")
	c.must(c.Edit("ssh: [198.51.100.7]", "ssh: [198.51.100.8]"))
	if plan := c.strake("plan", "-o", "json"); !strings.Contains(plan, "locks Strake itself out") {
		t.Errorf("the plan does not say so: %s", plan)
	}
	c.strake("apply", "--yes", "--until", "infrastructure")
	c.must(c.Edit("ssh: [198.51.100.8]", "ssh: [198.51.100.7]"))
	c.eventually(func(ctx context.Context) error {
		if _, err := c.Run(ctx, "plan"); err == nil || !strings.Contains(err.Error(), "--until infrastructure") {
			return errors.Join(errors.New("the plan does not say how to get back in"), err)
		}
		return nil
	})
	c.applies("--until", "infrastructure")

	c.stage("resize a worker, and grow its disk")
	c.on("harbour-web-1", "echo kept | sudo tee /srv/cache/mark")
	c.must(c.Edit("size: 20Gi", "size: 30Gi"))
	c.must(c.Edit("memory: 6Gi", "memory: 8Gi"))
	c.applies()
	if got := c.on("harbour-web-1", "cat /srv/cache/mark; lsblk -nro SIZE $(findmnt -no SOURCE /srv/cache)"); got != "kept\n30G" {
		t.Errorf("after the resize the disk has %q", got)
	}
	leavesNothing(c)
}

func TestUpCloudSample(t *testing.T) {
	sample := testenv.Shared(t, "examples/upcloud.yaml")
	if !inSandbox(t) {
		return
	}
	c := withoutControllers(t, sample)
	upcloudServes(c, "master-0", "worker-0", "http", "answered")
	leavesNothing(c)
}

func TestUpCloudThreeControlPlanes(t *testing.T) {
	if !inSandbox(t) {
		return
	}
	c := withoutControllers(t, "../../examples/upcloud.yaml")
	c.must(errors.Join(c.Edit("count: 1", "count: 3"), c.Edit("count: 2", "count: 0")))
	c.applies()
	c.must(c.FetchKubeconfig(t.Context()))
	api := strings.TrimPrefix(c.kubectl("config", "view", "-o", "jsonpath={.clusters[0].cluster.server}"), "https://")
	if !strings.HasPrefix(api, "lb-") {
		t.Fatalf("the kubeconfig points at %s", api)
	}
	c.kubectl("get", "nodes")
	if err := connectsFromOutside(t.Context(), 0, api); !os.IsTimeout(err) {
		t.Errorf("the load balancer does not keep an outside host from the API: %v", err)
	}
	leavesNothing(c)
}

func connectsFromOutside(ctx context.Context, port int, address string) error {
	dialer := net.Dialer{Timeout: 3 * time.Second, LocalAddr: &net.TCPAddr{IP: net.ParseIP(sandbox.Outsider), Port: port}}
	conn, err := dialer.DialContext(ctx, "tcp", address)
	if err != nil {
		return err
	}
	return conn.Close()
}

// upcloudServes makes a cluster whose file forwards port 80 to the NodePort 30080, and tries the ways in.
// outbound is what becomes of a call from a server to an unusual port.
func upcloudServes(c cluster, control, worker, balancer, outbound string) {
	c.stage("create")
	apply := c.Command(c.t.Context(), "apply", "--yes")
	apply.Stderr = c.t.Output()
	c.must(apply.Run())
	c.strake("plan", "--detailed-exitcode")
	c.strake("verify")
	var status struct {
		Outputs struct {
			LoadBalancers map[string]string
			Servers       map[string]struct{ PublicAddress, PrivateAddress string }
		}
	}
	c.must(json.Unmarshal([]byte(c.strake("status", "-o", "json")), &status))
	servers := status.Outputs.Servers
	c.must(c.FetchKubeconfig(c.t.Context()))
	if got := c.kubectl("get", "node", worker, "-o", `jsonpath={.status.addresses[?(@.type=="InternalIP")].address}`); got != servers[worker].PrivateAddress {
		c.t.Errorf("%s is at %s in Kubernetes, and at %s on the private network", worker, got, servers[worker].PrivateAddress)
	}

	c.stage("a NodePort, directly and through the load balancer")
	c.kubectl("run", "site", "--image", c.busybox(), "--labels", "app=site",
		"--overrides", `{"spec": {"terminationGracePeriodSeconds": 0}}`,
		"--command", "--", "sh", "-c", "hostname >/tmp/index.html; exec httpd -f -p 8080 -h /tmp")
	c.kubectl("create", "service", "nodeport", "site", "--tcp", "80:8080", "--node-port", "30080")
	nodePort, api := servers[worker].PublicAddress+":30080", servers[control].PublicAddress+":6443"
	for _, address := range []string{nodePort, status.Outputs.LoadBalancers[balancer]} {
		c.eventually(func(ctx context.Context) error { return answersSite(ctx, address) })
	}

	c.stage("the firewall")
	c.kubectl("--server", "https://"+api, "--tls-server-name", "kubernetes", "get", "--raw", "/readyz")
	// Port 443 as a source looks like the reply to a download.
	for _, from := range []int{0, 443} {
		for _, address := range []string{api, nodePort, status.Outputs.LoadBalancers[balancer], servers[control].PublicAddress + ":22"} {
			if err := connectsFromOutside(c.t.Context(), from, address); !os.IsTimeout(err) {
				c.t.Errorf("an outside host's connection from port %d to %s is not dropped: %v", from, address, err)
			}
		}
	}
	// UpCloud's firewall admits anyone to a port for replies, and the node's own filter does not.
	c.on(worker, "sudo systemd-run --unit high-port python3 -m http.server 40000")
	c.eventually(func(ctx context.Context) error {
		_, err := c.Run(ctx, "ssh", control, "--", "timeout 3 bash -c '</dev/tcp/"+servers[worker].PrivateAddress+"/40000'")
		return err
	})
	if err := connectsFromOutside(c.t.Context(), 443, servers[worker].PublicAddress+":40000"); !os.IsTimeout(err) {
		c.t.Errorf("an outside host's connection to a service among the ports for replies is not dropped: %v", err)
	}
	c.on(worker, "sudo systemctl stop high-port")
	// The firewall keeps no state, so a server hears back only by the rules for replies.
	for port, want := range map[int]string{443: "answered", 4443: outbound} {
		listener, err := new(net.ListenConfig).Listen(c.t.Context(), "tcp", fmt.Sprintf("%s:%d", sandbox.Outsider, port))
		c.must(err)
		got := c.on(worker, fmt.Sprintf("timeout 3 bash -c '</dev/tcp/%s/%d' && echo answered || echo dropped", sandbox.Outsider, port))
		if c.must(listener.Close()); got != want {
			c.t.Errorf("a connection out to port %d is %s", port, got)
		}
	}
	c.kubectl("delete", "pod/site", "service/site")
}

func answersSite(ctx context.Context, address string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address, nil)
	if err != nil {
		return err
	}
	response, err := (&http.Client{Timeout: 3 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}).Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	if strings.TrimSpace(string(page)) != "site" {
		return errors.Join(err, fmt.Errorf("%s answers %q", address, page))
	}
	return nil
}
