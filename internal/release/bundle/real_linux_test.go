//go:build cluster

package bundle_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	oci "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/release/bundle"
	"github.com/strake-k8s/strake/internal/release/bundle/bundletest"
	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/wait"
)

// TestCachedPackagesBundles runs every program of each packages bundle that `strake bundle create` left in the cache.
func TestCachedPackagesBundles(t *testing.T) {
	testenv.Root(t)
	dir := bundletest.Must(bundle.CacheDir())
	cached := bundletest.Must(filepath.Glob(filepath.Join(dir, "bundles/manifests/packages-*-"+runtime.GOARCH+".*")))
	if len(cached) == 0 {
		testenv.Skip(t, "the cache has no packages bundle")
	}
	for _, manifest := range cached {
		version := strings.Split(filepath.Base(manifest), "-")[1]
		t.Run(version, func(t *testing.T) {
			store := bundle.NewStore(dir, cluster(v1.FromPackages, version))
			store.AptSources = func(string, string) (string, error) { return "", errors.New("the cache is incomplete") }
			b := ensure(t, store, runtime.GOARCH)
			checkBinaries(t, store, b)
			for _, ref := range b.Profile.Refs(true) {
				t.Run(path.Base(ref), func(t *testing.T) { checkImage(t, unpackImage(t, store, b, ref), ref) })
			}
		})
	}
}

func checkBinaries(t *testing.T, store *bundle.Store, b *bundle.Bundle) {
	bin := t.TempDir()
	for name, args := range map[string][]string{"kubeadm": {"version"}, "kubelet": {"--version"}, "kubectl": {"version", "--client"}} {
		bundletest.WriteFile(t, filepath.Join(bin, name), content(t, store, b.Binaries[name]))
		if out := output(t, filepath.Join(bin, name), args...); !strings.Contains(out, "v"+b.Profile.Version) {
			t.Errorf("%s says %s", name, out)
		}
	}
	compareWithKubeadm(t, filepath.Join(bin, "kubeadm"))
}

type container struct {
	root   string
	config oci.Config
}

// unpackImage reads what a node is sent, with another implementation of the OCI layout.
func unpackImage(t *testing.T, store *bundle.Store, b *bundle.Bundle, ref string) container {
	dir, root := t.TempDir(), t.TempDir()
	file := bundletest.Must(os.Create(filepath.Join(dir, "image.tar")))
	if err := errors.Join(store.WriteImages(file, b, []string{ref}), file.Close(), os.Chmod(root, 0o755)); err != nil {
		t.Fatal(err)
	}
	output(t, "tar", "-xf", file.Name(), "-C", dir)
	index := bundletest.Must(layout.ImageIndexFromPath(dir))
	image := bundletest.Must(index.Image(bundletest.Must(index.IndexManifest()).Manifests[0].Digest))
	var config oci.ConfigFile
	if err := json.Unmarshal(bundletest.Must(image.RawConfigFile()), &config); err != nil {
		t.Fatal(err)
	}
	// An uncompressed layer's digest is its diff id.
	output(t, "tar", "-xf", filepath.Join(dir, "blobs/sha256", config.RootFS.DiffIDs[0].Hex), "-C", root)
	// A runtime gives every container /dev/null, which a shell opens for its background jobs.
	bundletest.WriteFile(t, filepath.Join(root, "dev/null"), "")
	return container{root, config.Config}
}

// command finds a program as a runtime does, and runs it as the first process of a PID namespace.
func (c container) command(t *testing.T, args ...string) *exec.Cmd {
	command := exec.CommandContext(t.Context(), "/"+args[0], args[1:]...)
	for dir := range strings.SplitSeq(strings.TrimPrefix(c.config.Env[0], "PATH="), ":") {
		if _, err := os.Stat(filepath.Join(c.root, dir, args[0])); err == nil {
			command.Path = path.Join(dir, args[0])
		}
	}
	command.Dir, command.Env = "/", c.config.Env
	command.SysProcAttr = &syscall.SysProcAttr{Chroot: c.root, Cloneflags: syscall.CLONE_NEWPID}
	if user, _, ok := strings.Cut(c.config.User, ":"); ok {
		id := uint32(bundletest.Must(strconv.Atoi(user)))
		command.SysProcAttr.Credential = &syscall.Credential{Uid: id, Gid: id}
	}
	return command
}

func (c container) want(t *testing.T, want string, args ...string) string {
	t.Helper()
	out, err := c.command(t, slices.Concat(c.config.Entrypoint, args)...).CombinedOutput()
	if err != nil || !strings.Contains(string(out), want) {
		t.Errorf("%q: want %q: %v\n%s", args, want, err, out)
	}
	return string(out)
}

func checkImage(t *testing.T, c container, ref string) {
	name, tag, _ := strings.Cut(path.Base(ref), ":")
	switch name {
	case "pause":
		c.want(t, "", "-v")
		checkPause(t, c, syscall.SIGTERM)
		checkPause(t, c, syscall.SIGINT)
	case "busybox":
		applets := strings.Fields(c.want(t, "nslookup", "busybox", "--list"))
		applets = slices.Compact(slices.Sorted(slices.Values(append(applets, "busybox"))))
		if links := strings.Fields(c.want(t, "httpd", "ls", "/bin")); !slices.Equal(links, applets) {
			t.Errorf("the links %q are not the applets %q", links, applets)
		}
		c.want(t, "root", "sh", "-c", "which wget && whoami")
	case "coredns":
		c.want(t, "CoreDNS-"+strings.TrimPrefix(tag, "v"), "--version")
	case "etcd":
		c.want(t, "etcd Version: "+strings.TrimSuffix(tag, "-0")+"\n", name, "--version")
	case "kube-proxy":
		for _, program := range []string{"iptables", "iptables-save", "iptables-restore", "ip6tables"} {
			c.want(t, "(nf_tables)", program, "--version")
		}
		c.want(t, "--probability", "iptables", "-m", "statistic", "--help")
		c.want(t, "nftables v", "nft", "--version")
		c.want(t, "conntrack v", "conntrack", "--version")
		c.want(t, "ipset v", "ipset", "help")
		fallthrough
	default:
		c.want(t, "Kubernetes "+tag, name, "--version")
	}
}

func checkPause(t *testing.T, c container, signal syscall.Signal) {
	pause := c.command(t, c.config.Entrypoint...)
	if err := pause.Start(); err != nil {
		t.Fatal(err)
	}
	pid := strconv.Itoa(pause.Process.Pid)
	awaitOneChild := func() {
		err := wait.Until(t.Context(), time.Minute, wait.Interval, func(context.Context) error {
			children, err := os.ReadFile(fmt.Sprintf("/proc/%s/task/%[1]s/children", pid))
			if err == nil && len(strings.Fields(string(children))) != 1 {
				return fmt.Errorf("its children are %q", children)
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	awaitOneChild()
	// Orphans fall to pause, and stay its children until it reaps them.
	output(t, testenv.Program(t, "nsenter"), "--target", pid, "--pid", "sh", "-c", "sleep 0.2 & sleep 0.2 & exit")
	awaitOneChild()
	if err := errors.Join(pause.Process.Signal(signal), pause.Wait()); err != nil {
		t.Errorf("on %s: %v", signal, err)
	}
}

func output(t *testing.T, program string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	command := exec.CommandContext(t.Context(), program, args...)
	command.Stderr = &stderr
	out, err := command.Output()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s%s", program, args, err, out, &stderr)
	}
	return strings.TrimSpace(string(out))
}

// compareWithKubeadm checks the profiles of a kubeadm's own version.
func compareWithKubeadm(t *testing.T, kubeadm string) {
	t.Helper()
	version := strings.TrimPrefix(output(t, kubeadm, "version", "-o", "short"), "v")
	for _, from := range []v1.Source{v1.FromUpstream, v1.FromPackages} {
		c := cluster(from, version)
		c.Bundle.Mirrors.Images, c.Builtins = "mirror.invalid/k8s", map[config.Builtin]bool{}
		p := bundletest.Must(bundle.Describe(c))
		file := filepath.Join(t.TempDir(), "kubeadm.yaml")
		bundletest.WriteFile(t, file, fmt.Sprintf(`apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v%s
imageRepository: %s
etcd: {local: {imageTag: %s}}
dns: {imageTag: %s}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: 192.0.2.1}
`, p.Version, p.Repository, p.EtcdTag, p.DNSTag))
		want := append(strings.Fields(output(t, kubeadm, "config", "images", "list", "--config", file)), p.Busybox)
		if got := p.Refs(true); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
			t.Errorf("%s %s has\n%q, and kubeadm asks for\n%q", from, version, got, want)
		}
		if !slices.Contains(want, p.Pause) {
			t.Errorf("kubeadm does not ask for the sandbox image %s", p.Pause)
		}
	}
}
