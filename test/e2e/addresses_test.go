//go:build cluster && linux

package e2e

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/strake-k8s/strake/internal/wait"
	"github.com/strake-k8s/strake/test/lab"
)

// Each node has a pod of its own for the Service, since Kubernetes keeps sending to a dead node's pods for a while.
const onEachNode = `apiVersion: apps/v1
kind: DaemonSet
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      terminationGracePeriodSeconds: 0
      containers: [{name: web, image: "%s", command: [sh, -c, "hostname >/tmp/index.html; exec httpd -f -p 8080 -h /tmp"]}]
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {type: LoadBalancer, externalTrafficPolicy: Local, selector: {app: web}, ports: [{port: 80, targetPort: 8080}]}
`

func TestAddressesMoveFromALostNode(t *testing.T) {
	const promise = 10 * time.Second
	ctx := t.Context()
	c := fromFile(t, "testdata/addresses.yaml")
	planes := []string{"vip-control-1", "vip-control-2", "vip-control-3"}
	c.applies()
	c.must(errors.Join(c.FetchKubeconfig(ctx), c.Deploy(ctx, fmt.Sprintf(onEachNode, lab.Busybox))))
	c.kubectl("rollout", "status", "daemonset/web", "--timeout=2m")
	config, err := clientcmd.BuildConfigFromFlags("", c.Path("kubeconfig"))
	c.must(err)
	server, err := url.Parse(config.Host)
	c.must(err)
	api, service := server.Hostname(), c.addressOf("web")
	askAPI := func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, 500*time.Millisecond)
		defer cancel()
		fresh := *config
		fresh.NextProtos = []string{"http/1.1"}
		client, err := kubernetes.NewForConfig(&fresh)
		if err != nil {
			return err
		}
		return client.CoreV1().RESTClient().Get().AbsPath("/api/v1/namespaces/default").Do(ctx).Error()
	}
	answersAfterLosing := func(node, what string, ask func(context.Context) error) {
		t.Helper()
		c.eventually(ask)
		lost := time.Now()
		c.must(c.Kill(ctx, node))
		// The machine's programs outlive its first process by a moment.
		c.must(wait.Until(ctx, promise, 10*time.Millisecond, func(ctx context.Context) error {
			if ask(ctx) == nil {
				return fmt.Errorf("%s still answers", what)
			}
			return nil
		}))
		c.must(wait.Until(ctx, time.Minute, 100*time.Millisecond, ask))
		gap := time.Since(lost).Round(100 * time.Millisecond)
		if t.Logf("%s answers %s after the loss of %s", what, gap, node); gap > promise {
			t.Errorf("that is more than %s", promise)
		}
		c.repairs("machine/" + node)
	}

	c.stage("a control plane is cut off")
	first := c.holders(planes, api)
	if len(first) != 1 {
		t.Fatalf("%v hold %s", first, api)
	}
	cut := make(chan error)
	go func() { cut <- c.Cut(ctx, first[0], 20*time.Second) }()
	seen := map[string]bool{}
	for watching := true; watching; {
		select {
		case err := <-cut:
			c.must(err)
			watching = false
		case <-time.After(100 * time.Millisecond):
			holders := c.holders(planes, api)
			if seen[strings.Join(holders, " ")] = true; len(holders) > 1 {
				t.Errorf("%v hold %s at once", holders, api)
			}
		}
	}
	if !slices.ContainsFunc(planes, func(other string) bool { return other != first[0] && seen[other] }) {
		t.Errorf("the address did not move: its holders were %v", seen)
	}
	c.applies()

	c.stage("the holder of the API's address is killed")
	c.eventually(askAPI)
	answersAfterLosing(c.holders(planes, api)[0], "the API", askAPI)

	c.stage("the node that announces the Service is killed")
	c.kubectl("rollout", "status", "daemonset/web", "--timeout=2m")
	c.kubectl("-n", "metallb-system", "rollout", "status", "daemonset/metallb-speaker", "--timeout=2m")
	var announcer string
	c.eventually(func(context.Context) error {
		announcer = c.kubectl("-n", "metallb-system", "get", "servicel2statuses", "-o", "jsonpath={.items[*].status.node}")
		if len(strings.Fields(announcer)) != 1 {
			return fmt.Errorf("%q announce the Service", announcer)
		}
		return nil
	})
	answersAfterLosing(announcer, "the Service", func(ctx context.Context) error { return fetch(ctx, service) })
}

// holders returns those of the nodes whose kernels have an address.
func (c cluster) holders(nodes []string, address string) (found []string) {
	c.t.Helper()
	for _, node := range nodes {
		addresses, err := c.Addresses(c.t.Context(), node)
		c.must(err)
		if strings.Contains(addresses, " "+address+"/") {
			found = append(found, node)
		}
	}
	return found
}
