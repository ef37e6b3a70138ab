package stage_test

import (
	"encoding/base64"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"runtime"
	"strings"
	"testing"

	"github.com/vishvananda/netns"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/release/bundle/bundletest"
	"github.com/strake-k8s/strake/internal/testenv"
)

// serve listens on the node's own loopback, and returns the address.
func (n *node) serve(handler http.Handler) string {
	n.t.Helper()
	var listener net.Listener
	done := make(chan error)
	go func() {
		// The thread stays locked, so it ends with this goroutine.
		runtime.LockOSThread()
		namespace, err := netns.GetFromPath(n.Socket("/proc/1/ns/net"))
		if err == nil {
			defer namespace.Close()
			err = netns.Set(namespace)
		}
		if err == nil {
			listener, err = new(net.ListenConfig).Listen(n.t.Context(), "tcp", "127.0.0.1:0")
		}
		done <- err
	}()
	if err := <-done; err != nil {
		n.t.Fatal(err)
	}
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler}}
	server.Start()
	n.t.Cleanup(server.Close)
	return listener.Addr().String()
}

func TestNodeDownloadsThroughAProxyWithNoPasswordInArguments(t *testing.T) {
	t.Parallel()
	const password = `s3cr3t"'$(id)\`
	n, u := newNode(t).withContainerd(), bundletest.NewUpstream(t)
	u.Login = "reader:" + password
	basic := func(login string) string { return base64.StdEncoding.EncodeToString([]byte(login)) }
	proxy := "http://agent:s3cr3t@" + n.serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Host != "mirror.invalid" || r.Header.Get("Proxy-Authorization") != "Basic "+basic("agent:s3cr3t") {
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		u.ServeHTTP(w, r)
	}))

	c := u.Cluster(version)
	c.Bundle.Transfer = v1.TransferDownload
	c.Bundle.Mirrors = v1.Mirrors{
		Binaries: "http://" + url.UserPassword("reader", password).String() + "@mirror.invalid/k8s/",
		Images:   "images.invalid:5000/k8s",
	}
	c.Bundle.Mirrors.Runtime = c.Bundle.Mirrors.Binaries
	c.Nodes[0].Proxy = v1.Proxy{HTTP: proxy, HTTPS: proxy, NoProxy: []string{".rack.invalid"}}
	spec := specOf(c, t.TempDir())

	var shown string
	fails := func(want ...string) {
		t.Helper()
		err := n.apply(spec)
		testenv.WantError(t, err, want...)
		shown += err.Error()
	}
	for fault, want := range map[bundletest.Fault]string{
		bundletest.Altered: "kubelet has a wrong checksum", bundletest.Cut: "unexpected EOF", bundletest.Missing: "404",
	} {
		u.Break("kubelet", fault)
		fails("download ", "kubelet, kubectl, crictl", want)
		n.wantFiles("kubeadm")
	}
	u.Break("kubelet", bundletest.NoFault)
	n.Sh("touch /run/registry-down /run/ctr2")
	// The images are pulled side by side, so any of them may fail first.
	fails("pull images", "failed to resolve ")
	n.Sh("rm /run/registry-down")

	u.Requests.Store(0)
	n.converge(spec, engine.Create, version)
	n.wantImages("images", spec.Profile.Refs(true)...)
	n.wantImages("pinned", spec.Profile.Refs(true)...)
	if u.Requests.Load() > 0 {
		t.Error("a binary was downloaded again")
	}
	if got, want := n.Read("/run/pull-proxy"), proxy+" localhost,127.0.0.1,::1,.rack.invalid\n"; got != want {
		t.Errorf("ctr's proxy is %q, want %q", got, want)
	}
	calls := n.Calls()
	if !strings.Contains(calls, "--hosts-dir /etc/containerd/certs.d images.invalid:5000/k8s/coredns/coredns:v1.12.1") {
		t.Errorf("the calls are:\n%s", calls)
	}
	for _, form := range []string{"s3cr3t", basic(u.Login)} {
		if strings.Contains(shown+calls, form) {
			t.Errorf("a password is in:\n%s\n%s", shown, calls)
		}
	}

	spec.Profile.From = v1.FromPackages
	fails("cannot download a packages bundle", "push")
}

func TestARedirectDoesNotCarryTheLoginToAnotherServer(t *testing.T) {
	t.Parallel()
	n, u := newNode(t).withContainerd(), bundletest.NewUpstream(t)
	storage := n.serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			t.Errorf("%s came with the login", r.URL)
		}
		u.ServeHTTP(w, r)
	}))
	c := u.Cluster(version)
	c.Bundle.Transfer = v1.TransferDownload
	c.Bundle.Mirrors.Binaries = "http://reader:s3cr3t@" + n.serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, "http://"+storage+r.URL.Path, http.StatusFound)
	})) + "/k8s"
	c.Bundle.Mirrors.Runtime = c.Bundle.Mirrors.Binaries
	n.converge(specOf(c, t.TempDir()), engine.Create, version)
}
