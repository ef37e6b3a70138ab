//go:build cluster && linux

package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/strake-k8s/strake/internal/release"
	"github.com/strake-k8s/strake/test/lab"
)

// application is a database with a claim, a Service with an address, and a busy Deployment under an autoscaler.
var application = lab.Web + `---
apiVersion: v1
kind: Service
metadata: {name: public}
spec: {type: LoadBalancer, selector: {app: web}, ports: [{port: 80, targetPort: 8080}]}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  serviceName: db
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec:
      terminationGracePeriodSeconds: 0
      securityContext: {runAsUser: 1000, fsGroup: 1000}
      containers: [{name: db, image: "` + lab.Busybox + `", command: [sleep, 1d], volumeMounts: [{name: data, mountPath: /data}]}]
  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: busy}
spec:
  selector: {matchLabels: {app: busy}}
  template:
    metadata: {labels: {app: busy}}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
        - {name: busy, image: "` + lab.Busybox + `", command: [md5sum, /dev/zero], resources: {requests: {cpu: 20m}, limits: {cpu: 50m}}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: busy}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: busy}
  maxReplicas: 2
  metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 50}}}]
`

const denyAll = `apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: deny-all}
spec: {podSelector: {}, policyTypes: [Ingress, Egress]}
`

func TestTheStarterRunsAnApplication(t *testing.T) {
	c := example(t, "local.yaml")
	c.must(os.Remove(c.Path("cluster.yaml")))
	c.strake("init", "local", "--name", "demo")
	c.stage("create")
	c.applies()
	c.runsAnApplication()
	c.stage("verify")
	checks := c.strake("verify")
	for _, name := range []string{"storage", "NetworkPolicy", "LoadBalancer", "metrics"} {
		if !strings.Contains(checks, name) {
			t.Errorf("verify does not prove %s:\n%s", name, checks)
		}
	}

	c.stage("a kubelet gets a new certificate with no apply")
	c.on("demo-workers-1", "rm /var/lib/kubelet/pki/kubelet-server-*; systemctl restart kubelet")
	c.eventually(func(ctx context.Context) error {
		_, err := c.Kubectl(ctx, "get", "--raw", "/api/v1/nodes/demo-workers-1/proxy/healthz")
		return err
	})

	c.stage("drift")
	c.kubectl("-n", "strake-system", "delete", "deployment", "metrics-server")
	c.repairs("addon/strake-metrics")

	c.stage("the loss of a volume")
	holder := c.kubectl("get", "pod", "db-0", "-o", "jsonpath={.spec.nodeName}")
	_, declined := c.Run(t.Context(), "destroy")
	for _, plan := range []string{c.strake("plan", "--replace", holder, "-o", "json"), fmt.Sprint(declined)} {
		if !strings.Contains(plan, holder+" holds the local volumes of the claims default/data-db-0, which are lost") {
			t.Errorf("the plan does not name the volume:\n%s", plan)
		}
	}

	c.stage("storage off")
	c.must(c.TurnOff("storage"))
	c.repairs("addon/strake-storage")
	c.keepsItsData()
	c.hasMetrics()

	c.stage("a pool's kubelet, a schedulable control plane and a private registry")
	c.takesSettingsOfNodes()
}

func TestARunningClusterGainsTheAddonsAndUpgradesWithThem(t *testing.T) {
	const off = "storage: false\n  metrics: false\n  loadBalancer: false\n  kubeadm: {kubelet: {serverTLSBootstrap: false}}"
	c, all := example(t, "local.yaml"), release.All()
	newest, before := release.Newest().Patch, c.served(all[len(all)-2].Minor)
	c.must(errors.Join(c.Edit("count: 2", "count: 1"), c.Edit(newest, before+"\n  "+off)))
	// The application's image is the newest bundle's.
	c.must(c.Edit("pools:", "defaults: {registryMirrors: {registry.k8s.io: ['http://mirror.test:5000']}}\npools:"))
	c.applies()
	c.stage("turn them on")
	c.must(c.Edit(off, "storage: true\n  metrics: true\n  loadBalancer: true"))
	c.applies()
	c.runsAnApplication()
	c.stage("upgrade")
	c.must(c.Edit(before, newest))
	c.applies()
	c.keepsItsData()
	c.strake("verify")
}

// runsAnApplication uses storage, a load balancer, NetworkPolicy and metrics with the stock kubectl.
func (c cluster) runsAnApplication() {
	c.t.Helper()
	c.stage("the application")
	ctx := c.t.Context()
	c.must(errors.Join(c.FetchKubeconfig(ctx), c.Deploy(ctx, application)))
	c.kubectl("rollout", "status", "statefulset/db", "--timeout=3m")
	c.kubectl("exec", "db-0", "--", "sh", "-c", "echo precious >/data/file")
	c.keepsItsData()

	address := c.addressOf("public")
	c.eventually(func(ctx context.Context) error { return fetch(ctx, address) })
	fromPod := func(ctx context.Context) error {
		_, err := c.Kubectl(ctx, "exec", "db-0", "--", "timeout", "2", "wget", "-qO-", address)
		return err
	}
	c.eventually(fromPod)

	c.stage("deny all")
	c.must(c.Deploy(ctx, denyAll))
	c.eventually(func(ctx context.Context) error {
		if fromPod(ctx) == nil {
			return errors.New("a pod gets through the policy")
		}
		return nil
	})
	c.kubectl("delete", "networkpolicy", "deny-all")
	c.eventually(fromPod)

	c.stage("metrics")
	c.hasMetrics()
	c.kubectl("wait", "--for=jsonpath={.status.readyReplicas}=2", "deployment/busy", "--timeout=4m")
	c.kubectl("delete", "deployment/busy", "horizontalpodautoscaler/busy")
}

func (c cluster) hasMetrics() {
	c.t.Helper()
	c.eventually(func(ctx context.Context) error {
		top, err := c.Kubectl(ctx, "top", "nodes")
		if err == nil && strings.Contains(top, "unknown") {
			return errors.New(top)
		}
		return err
	})
}

func (c cluster) keepsItsData() {
	c.t.Helper()
	c.kubectl("delete", "pod", "db-0")
	c.eventually(func(ctx context.Context) error {
		data, err := c.Kubectl(ctx, "exec", "db-0", "--", "cat", "/data/file")
		if err == nil && data != "precious\n" {
			return fmt.Errorf("the volume has %q", data)
		}
		return err
	})
}

func (c cluster) addressOf(service string) (address string) {
	c.t.Helper()
	c.eventually(func(context.Context) error {
		if address = c.kubectl("get", "service", service, "-o", "jsonpath={.status.loadBalancer.ingress[0].ip}"); address == "" {
			return errors.New("the Service has no address")
		}
		return nil
	})
	return address
}

// fetch calls lab.Web from this computer, on a new connection.
func fetch(ctx context.Context, address string) error {
	ctx, cancel := context.WithTimeout(ctx, 500*time.Millisecond)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address, nil)
	if err != nil {
		return err
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	if err == nil && !strings.HasPrefix(string(page), "web-") {
		return fmt.Errorf("the answer is %q", page)
	}
	return err
}
