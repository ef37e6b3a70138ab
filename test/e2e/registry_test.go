//go:build cluster && linux

package e2e

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"

	"k8s.io/client-go/util/cert"

	"github.com/strake-k8s/strake/test/lab"
)

const registryPassword = `p"a\ss$(word)`

// privateRegistry puts a login and a CA of its own in front of the mirror. It returns its host, and leaves ca.pem in the lab.
func (c cluster) privateRegistry() string {
	c.t.Helper()
	const name = "private.mirror.test"
	mirror, err := url.Parse(os.Getenv("STRAKE_MIRROR"))
	c.must(err)
	proxy := httputil.NewSingleHostReverseProxy(mirror)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "ci" || password != registryPassword {
			w.Header().Set("WWW-Authenticate", `Basic realm="private"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		proxy.ServeHTTP(w, r)
	}))
	chain, key, err := cert.GenerateSelfSignedCertKey(name, nil, nil)
	c.must(err)
	pair, err := tls.X509KeyPair(chain, key)
	c.must(err)
	c.must(server.Listener.Close())
	// The machines reach the test's namespace at their own network's first address.
	server.Listener, err = new(net.ListenConfig).Listen(c.t.Context(), "tcp4", ":0")
	c.must(err)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	server.StartTLS()
	c.t.Cleanup(server.Close)
	c.must(os.WriteFile(c.Path("ca.pem"), chain, 0o600))
	return fmt.Sprint(name, ":", server.Listener.Addr().(*net.TCPAddr).Port)
}

// takesSettingsOfNodes changes the starter's running cluster.
func (c cluster) takesSettingsOfNodes() {
	c.t.Helper()
	registry := c.privateRegistry()
	c.must(c.Edit("\ndefaults:\n", fmt.Sprintf("\ndefaults:\n  registries: {%q: {username: ci, password: '%s', caCertificate: ca.pem}}\n", registry, registryPassword)))
	c.must(c.Edit("role: control-plane", "role: control-plane\n    schedulable: true"))
	c.must(c.Edit("count: 2", "count: 2\n    kubelet: {maxPods: 200}"))
	if plan := c.strake("plan", "-o", "json"); strings.Contains(plan, "$(word)") {
		c.t.Errorf("the plan shows the password:\n%s", plan)
	}
	c.applies()
	c.eventually(func(context.Context) error {
		if got := c.kubectl("get", "nodes", "-o", "jsonpath={.items[*].status.capacity.pods}{.items[*].spec.taints}"); got != "110 200 200" {
			return fmt.Errorf("the nodes' capacities and taints are %s", got)
		}
		return nil
	})
	c.kubectl("run", "private", "--image", strings.Replace(lab.Busybox, "registry.k8s.io", registry, 1), "--image-pull-policy=Always", "--", "sleep", "1d")
	c.kubectl("wait", "--for=condition=Ready", "pod/private", "--timeout=1m")
}
