package kubeadm_test

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
	"github.com/strake-k8s/strake/internal/node/kubeadm/agent"
	"github.com/strake-k8s/strake/internal/testenv"
)

func TestAKeyringIsReadOnlyAsItWasWritten(t *testing.T) {
	keyring := kubeadm.Keyring{{}}
	for range 10 {
		keyring = keyring.With(keyring.Next())
	}
	if newest := keyring.Newest(); !strings.HasPrefix(newest.Name, "key-10-") || len(newest.Secret) != 32 || fmt.Sprint(newest) != newest.Name {
		t.Errorf("the newest is %v", newest)
	}
	if read, err := agent.ParseKeyring(keyring.Config()); err != nil || !reflect.DeepEqual(read, keyring) {
		t.Errorf("read %v, %v", read, err)
	}
	for _, edit := range [][2]string{{"secretbox", "aescbc"}, {`["secrets"]`, `["secrets","configmaps"]`}, {"{", "kind: "}} {
		if _, err := agent.ParseKeyring(bytes.Replace(keyring.Config(), []byte(edit[0]), []byte(edit[1]), 1)); !errors.Is(err, agent.ErrForeignKeys) {
			t.Errorf("with %s: %v", edit[1], err)
		}
	}
}

// running has one container for each static pod, named after it, which exits when it is told to.
const running = `case "$3 $4" in
"containers ls") name=${6#*==}; echo "${name%%,*}" ;;
esac`

func TestKeysOutliveTheirFileAndAreNeverReplacedByTheFirstOnes(t *testing.T) {
	const path = "/etc/kubernetes/pki/encryption.json"
	ctx := t.Context()
	m, h := machine(t, "")
	m.Encrypts, m.Node.FirstKeys = true, kubeadm.Keyring{kubeadm.Keyring{}.Next()}
	testenv.Must(t, m.Init(ctx))
	h.Stub("ctr", running)
	two := m.Node.FirstKeys.With(m.Node.FirstKeys.Next())
	testenv.Must(t, m.SetKeys(ctx, two, true))
	if keys := status(t, m).Keys; !reflect.DeepEqual(keys, kubeadm.Keys{Written: two, Loaded: two}) || !strings.Contains(h.Calls(), "SIGTERM kube-apiserver") {
		t.Errorf("the node has %v, or did not restart its API server", keys)
	}
	if mode := h.Sh("stat -c %a " + path); strings.TrimSpace(mode) != "600" {
		t.Errorf("the keys have the mode %s", mode)
	}
	other := kubeadm.Keyring{{Name: two[0].Name, Secret: two[1].Secret}}
	for damage, lost := range map[string]bool{"rm": true, "truncate -s 0": true, "truncate -s 99": false, "echo '" + string(other.Config()) + "' >": false} {
		h.Write(path, string(two.Config()))
		h.Sh(damage + " " + path)
		if pki, err := kubeadm.ReadPKI(ctx, h); err != nil || !bytes.Equal(pki.Shared()[kubeadm.KeysFile], two.Config()) {
			t.Errorf("after %.14s, a backup would lack the keys: %v", damage, err)
		}
		damaged := status(t, m)
		testenv.Must(t, m.Repair(ctx, damaged.Repairable()))
		if back := h.Read(path) == string(two.Config()); back != lost || (damaged.Keys.Err == nil) != lost {
			t.Errorf("after %.14s, the file is back: %t, and the status says %v", damage, back, damaged.Keys.Err)
		}
	}
	h.Sh("rm " + path)
	_, err := m.UpdateControlPlane(ctx, status(t, m))
	if testenv.Must(t, err); h.Read(path) != string(two.Config()) {
		t.Error("the first keys took the place of the lost file")
	}
}

func TestOnlyThePodThatMountsAChangedFileRestarts(t *testing.T) {
	ctx := t.Context()
	m, h := machine(t, "kubeadm: {cluster: {scheduler: {extraVolumes: [{name: own, hostPath: /etc/own/, mountPath: /own}]}}}")
	with := func(mounted, other string) map[string]v1.Service {
		return map[string]v1.Service{"own": {Files: map[string]v1.File{"/etc/own/a": {Content: &mounted}, "/etc/owner": {Content: &other}}}}
	}
	m.Node.Services = with("1", "1")
	testenv.Must(t, m.Init(ctx))
	before := status(t, m)
	if m.Node.Services = with("1", "2"); len(before.ControlPlane.Changes(m.ControlPlaneOf(m.Node))) > 0 {
		t.Error("a file that no pod mounts counts")
	}
	m.Node.Services = with("2", "1")
	h.Stub("ctr", running)
	_, err := m.UpdateControlPlane(ctx, before)
	testenv.Must(t, err)
	if calls := h.Calls(); strings.Count(calls, "SIGTERM") != 1 || !strings.Contains(calls, "SIGTERM kube-scheduler") {
		t.Errorf("the calls are:\n%s", calls)
	}
}

func TestOnlyTheQuotaChangesInAFullEtcd(t *testing.T) {
	m, h := machine(t, `kubeadm: {cluster: {etcd: {local: {extraArgs: [{name: quota-backend-bytes, value: "1000"}]}}}}`)
	testenv.Must(t, m.Init(t.Context()))
	lines := strings.Count(h.Read(etcdManifest), "\n")
	m.Settings = settings(t, `kubeadm: {cluster: {etcd: {local: {extraArgs: [{name: quota-backend-bytes, value: "2000"}, {name: log-level, value: warn}]}}}}`)
	testenv.Must(t, m.SetEtcdQuota(t.Context(), status(t, m)))
	after, manifest := status(t, m), h.Read(etcdManifest)
	if strings.Count(manifest, "\n") != lines || !strings.Contains(manifest, "    - etcd\n    - --quota-backend-bytes=2000\n") {
		t.Errorf("the manifest is:\n%s", manifest)
	}
	if left := after.ControlPlane.Changes(m.ControlPlane()); len(left) != 1 || !strings.HasSuffix(left[0].Path, "log-level") || len(after.Drifted) > 0 {
		t.Errorf("left are %v, and drifted %v", left, after.Drifted)
	}
}
