//go:build cluster && linux

package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/sandbox"
)

// cacheEC2Bundle fetches the cloud controller's image with the rest, since the mirror is out of a sandbox's reach.
func cacheEC2Bundle(t *testing.T) {
	t.Helper()
	if os.Getenv("STRAKE_SANDBOX_URL") == "" {
		needMirror(t)
		simulated(t, "testdata/ec2.yaml").strake("bundle", "create")
	}
}

// AWS's own controller runs here. The simulator holds it to the policy of its control plane's role.
func TestEC2CloudController(t *testing.T) {
	if cacheEC2Bundle(t); !inSandbox(t) {
		return
	}
	c := simulated(t, "testdata/ec2.yaml")
	defer showsController(c)
	c.stage("create")
	c.applies()
	c.must(c.FetchKubeconfig(t.Context()))

	c.stage("the nodes")
	for node, instanceType := range map[string]string{"demo-control-1": "t3.medium", "demo-apps-1": "m7i.large"} {
		// Only the controller knows a zone's id.
		got := c.kubectl("get", "node", node, "-o", `jsonpath={.spec.providerID} {.metadata.labels.node\.kubernetes\.io/instance-type} `+
			`{.metadata.labels.topology\.k8s\.aws/zone-id} {.spec.taints[*].key}`)
		if !strings.HasPrefix(got, "aws:///eu-central-1a/i-") || !strings.Contains(got, " "+instanceType+" euc1-az") || strings.Contains(got, "uninitialized") {
			t.Errorf("%s has %q", node, got)
		}
	}
	if got := c.on("demo-apps-1", `tr '\0' '\n' </proc/$(systemctl show -P MainPID kubelet)/cmdline | grep -c image-credential-provider`); got != "2" {
		t.Errorf("the kubelet has %s of the credential provider's two flags", got)
	}
	// Without a request the plugin ends before it would ask for credentials.
	if got := c.on("demo-apps-1", "sudo /usr/local/lib/strake-credential-providers/ecr-credential-provider </dev/null 2>&1 || true"); !strings.Contains(got, "the kubelet's request") {
		t.Errorf("the credential provider says %q", got)
	}
	c.kubectl("run", "site", "--image", c.busybox(), "--labels", "app=site", "--overrides", `{"spec": {"terminationGracePeriodSeconds": 0}}`,
		"--command", "--", "sh", "-c", "hostname | tee /tmp/index.html; exec httpd -f -p 8080 -h /tmp")
	c.eventually(func(ctx context.Context) error {
		logs, err := c.Kubectl(ctx, "logs", "site")
		if err == nil && logs != "site\n" {
			return fmt.Errorf("the logs are %q", logs)
		}
		return err
	})

	c.stage("a classic and a network load balancer")
	for service, annotations := range map[string]string{
		"classic": `{}`, "network": `{"service.beta.kubernetes.io/aws-load-balancer-type": "nlb"}`, "passing": `{}`,
	} {
		c.kubectl("expose", "pod", "site", "--name", service, "--type", "LoadBalancer", "--port", "80", "--target-port", "8080",
			"--overrides", `{"metadata": {"annotations": `+annotations+`}}`)
	}
	for _, service := range []string{"classic", "network", "passing"} {
		c.eventually(func(ctx context.Context) error {
			name, err := c.Kubectl(ctx, "get", "service", service, "-o", "jsonpath={.status.loadBalancer.ingress[0].hostname}")
			if err != nil || name == "" {
				return errors.Join(err, errors.New(service+" has no address"))
			}
			return answersSite(ctx, name)
		})
	}
	c.kubectl("delete", "service", "passing", "--timeout", "2m")
	held := slices.DeleteFunc(holdings(t.Context(), t), func(r sandbox.Resource) bool { return !strings.HasSuffix(r.Kind, "load-balancer") })
	if len(held) != 2 {
		t.Errorf("the load balancers are %v", held)
	}
	if drift := c.drift(); drift != "" {
		t.Errorf("the plan changes %s", drift)
	}
	if logs := c.kubectl(controllerLogs()...); strings.Contains(logs, "not authorized") {
		t.Errorf("the controller was denied:\n%s", logs)
	}
	c.stage("verify")
	c.strake("verify")
	leavesNothing(c)
}

func controllerLogs() []string {
	return []string{"-n", "strake-system", "logs", "daemonset/cloud-controller-manager"}
}

// showsController adds to a failure what the controller said, through its node in case the kubelet has no certificate.
func showsController(c cluster) {
	if c.t.Failed() {
		logs, err := c.Run(c.t.Context(), "ssh", "demo-control-1", "--", "sudo sh -c 'tail -n 60 /var/log/pods/*cloud-controller*/*/*.log'")
		c.t.Log(logs, err)
	}
}
