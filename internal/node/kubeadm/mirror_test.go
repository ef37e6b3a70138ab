//go:build cluster

package kubeadm_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/strake-k8s/strake/internal/kube/etcd"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
	"github.com/strake-k8s/strake/internal/release"
	"github.com/strake-k8s/strake/internal/release/bundle"
	"github.com/strake-k8s/strake/internal/testenv"
)

// download returns nil for a file that the mirror does not have.
func download(t *testing.T, path string) []byte {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, os.Getenv("STRAKE_MIRROR")+path, nil)
	testenv.Must(t, err)
	response, err := http.DefaultClient.Do(request)
	testenv.Must(t, err)
	defer response.Body.Close()
	if response.StatusCode == http.StatusNotFound {
		return nil
	}
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		t.Fatalf("%s: %s, %v", path, response.Status, err)
	}
	return body
}

// eachKubeadm runs test with the mirror's kubeadm of each minor version in the table.
func eachKubeadm(t *testing.T, test func(t *testing.T, program, patch string)) {
	if os.Getenv("STRAKE_MIRROR") == "" {
		testenv.Skip(t, "it needs test/with-mirror")
	}
	tested := 0
	for _, row := range release.All() {
		patch := strings.TrimPrefix(strings.TrimSpace(string(download(t, "/release/stable-"+row.Minor+".txt"))), "v")
		if patch == "" {
			t.Logf("the mirror has no Kubernetes %s", row.Minor)
			continue
		}
		tested++
		t.Run(patch, func(t *testing.T) {
			program := filepath.Join(t.TempDir(), "kubeadm")
			testenv.Must(t, os.WriteFile(program, download(t, fmt.Sprintf("/release/v%s/bin/linux/%s/kubeadm", patch, runtime.GOARCH)), 0o700))
			test(t, program, patch)
		})
	}
	if tested == 0 {
		t.Error("the mirror has no version of the table")
	}
}

// images returns what kubeadm would pull for a configuration, sorted.
func images(t *testing.T, program, config string) []string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "kubeadm.yaml")
	testenv.Must(t, os.WriteFile(path, []byte(config), 0o600))
	var stderr strings.Builder
	command := exec.CommandContext(t.Context(), program, "config", "images", "list", "--config", path)
	command.Stderr = &stderr
	output, err := command.Output()
	if err != nil {
		t.Fatalf("kubeadm: %v\n%s", err, &stderr)
	}
	return slices.Sorted(slices.Values(strings.Fields(string(output))))
}

// kubeadmsImages returns those of a bundle that kubeadm knows of, sorted.
func kubeadmsImages(profile bundle.Profile) []string {
	profile.Images = slices.DeleteFunc(slices.Clone(profile.Images), func(image bundle.Image) bool { return image.Builtin != "" })
	return slices.Sorted(slices.Values(slices.DeleteFunc(profile.Refs(true), func(ref string) bool { return ref == profile.Busybox })))
}

func TestTheTableHasWhatKubeadmChoosesByItself(t *testing.T) {
	eachKubeadm(t, func(t *testing.T, program, patch string) {
		// Without an address, kubeadm would look for a route out.
		theirs := images(t, program, `apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v`+patch+`
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: 192.0.2.1}
`)
		file := fileOf(t, patch, "")
		profile, err := bundle.Describe(file)
		testenv.Must(t, err)
		ours := kubeadmsImages(profile)
		same := func(our, their string) bool {
			ourTag, isEtcd := strings.CutPrefix(our, "registry.k8s.io/etcd:")
			theirTag := strings.TrimPrefix(their, "registry.k8s.io/etcd:")
			// etcd's floors are above kubeadm's choices.
			return our == their || isEtcd && etcd.SameMinor(ourTag, theirTag) && !etcd.Older(ourTag, theirTag)
		}
		if !slices.EqualFunc(ours, theirs, same) {
			t.Errorf("the bundle has\n%q, and kubeadm chooses\n%q", ours, theirs)
		}
		if asked := images(t, program, kubeadm.NewSettings(file, profile, kubeadm.Traits{}).InitConfig(plane())); !slices.Equal(asked, ours) {
			t.Errorf("the bundle has\n%q, and with our configuration kubeadm asks for\n%q", ours, asked)
		}
	})
}

// Init has kubeadm validate the documents of init and of join before it writes the node's files.
func TestEachKubeadmTakesOurDocumentsAndPhases(t *testing.T) {
	eachKubeadm(t, func(t *testing.T, program, patch string) {
		extra := "apiServer: {extraSANs: [a.invalid], " + oidc(t) + "}"
		m, h := machineOf(t, program, patch, extra)
		m.Node.CgroupV1 = true
		testenv.Must(t, m.Init(t.Context()))
		got, minor := status(t, m), version.MustParseGeneric(patch).Minor()
		if flags := h.Read("/var/lib/kubelet/kubeadm-flags.env"); strings.Contains(flags, "--fail-cgroupv1=false") != (minor >= 35) {
			t.Errorf("the kubelet gets %s", flags)
		}
		if got.APIServerVersion != patch || minor >= 37 && !got.NeedsKubeletBinding() || patch == "1.34.3" && got.NeedsKubeletBinding() {
			t.Errorf("the API server is %s, and needs the binding: %t", got.APIServerVersion, got.NeedsKubeletBinding())
		}

		// An upgrade to this version must write the very pods that its init does.
		h.Stub("ctr", "")
		got.ControlPlane["version"] = "older"
		swapped, err := m.UpdateControlPlane(t.Context(), got)
		if testenv.Must(t, err); len(swapped) > 0 {
			t.Errorf("these pods differ from init's: %v", swapped)
		}
		m.Settings = settingsOf(t, patch, extra+", kubeadm: {cluster: {etcd: {local: {extraArgs: [{name: log-level, value: warn}]}}}}", true)
		swapped, err = m.UpdateControlPlane(t.Context(), got)
		if testenv.Must(t, err); len(swapped) != 1 || !strings.Contains(h.Read("/etc/kubernetes/manifests/etcd.yaml"), "--log-level=warn") {
			t.Errorf("a flag for etcd swaps %v", swapped)
		}

		testenv.Must(t, m.RenewControlPlane(t.Context()))
		issued, err := m.IssueKubeletCertificate(t.Context(), "c1")
		if testenv.Must(t, err); !strings.Contains(string(issued), "CERTIFICATE") || !strings.Contains(string(issued), "PRIVATE KEY") {
			t.Errorf("the kubelet is issued %d bytes without a certificate and a key", len(issued))
		}
	})
}
