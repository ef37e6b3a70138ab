package agent

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/strake-k8s/strake/internal/node/system"
)

// What Strake keeps on a node about kubeadm's work. Running clusters have these files, so their paths and meaning stay.
const (
	stateDir = "/var/lib/strake/kubeadm"
	// beganMark holds BeganInit or BeganJoin, from the start of either until a reset has ended.
	beganMark = stateDir + "/began"
	// doneMark exists once that init or join has succeeded.
	doneMark           = stateDir + "/done"
	kubeletValues      = stateDir + "/kubelet.json"
	controlPlaneValues = stateDir + "/controlplane.json"
	// copiesDir has the files that kubeadm wrote, below their full paths, as they were last seen to work.
	copiesDir = stateDir + "/copy"
	logPath   = stateDir + "/last.log"
)

// How a node came into its cluster.
const (
	BeganInit = "init"
	BeganJoin = "join"
)

// Record has the settings that a node was brought to, in JSON. A worker has no ControlPlane.
type Record struct{ Kubelet, ControlPlane string }

// finish records a successful init or join.
func (r Record) finish() error {
	if err := recordKubelet(r.Kubelet); err != nil {
		return err
	}
	if r.ControlPlane != "" {
		if err := recordControlPlane(r.ControlPlane); err != nil {
			return err
		}
	}
	return system.WriteFile(doneMark, nil, 0o600)
}

func recordKubelet(values string) error {
	return record(kubeletValues, values, kubeletDir+"/config.yaml", kubeletFlags)
}

func recordControlPlane(values string) error {
	// The pattern is well-formed.
	files, _ := filepath.Glob(AuditPolicyPrefix + "*")
	for _, pod := range staticPods() {
		files = append(files, ManifestPath(pod))
	}
	return record(controlPlaneValues, values, files...)
}

// record keeps copies of files, by which drift is found and repaired, and then the settings that they were made from.
func record(path, values string, files ...string) error {
	// kubeadm syncs nothing, so after a loss of power the record could vouch for keys that are empty.
	if err := errors.Join(system.Sync(kubeDir+"/"), system.Sync(kubeletDir+"/pki")); err != nil {
		return err
	}
	for _, file := range files {
		if err := copyFile(file, copyOf(file), 0o600); err != nil {
			return err
		}
	}
	return system.WriteFile(path, []byte(values), 0o600)
}

func copyOf(file string) string {
	// An edit of the keys is never undone, so their copy is not among the others.
	if file == KeysPath {
		return LoadedKeysPath
	}
	return filepath.Join(copiesDir, file)
}

// restoreCopies puts files back as they were last seen to work.
func restoreCopies(files ...string) error {
	for _, file := range files {
		if err := copyFile(copyOf(file), file, 0o600); err != nil {
			return err
		}
	}
	return nil
}

func copyFile(from, to string, mode os.FileMode) error {
	content, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	return system.WriteFile(to, content, mode)
}

// sameContent is false if either file cannot be read.
func sameContent(a, b string) bool {
	first, errA := os.ReadFile(a)
	second, errB := os.ReadFile(b)
	return errA == nil && errB == nil && bytes.Equal(first, second)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// KeepRequest records a control plane's settings once its new pods are seen to work.
type KeepRequest struct{ Values string }

func (h handlers) keepControlPlane(_ context.Context, r KeepRequest) error {
	return h.inSession(Setup{}, func(*session) error { return recordControlPlane(r.Values) })
}

// FilesRequest names files that have copies.
type FilesRequest struct{ Paths []string }

func (h handlers) rollBack(_ context.Context, r FilesRequest) error {
	return h.inSession(Setup{}, func(*session) error { return restoreCopies(r.Paths...) })
}

func (h handlers) repair(ctx context.Context, r FilesRequest) error {
	return h.inSession(Setup{}, func(*session) error {
		if err := restoreCopies(r.Paths...); err != nil {
			return err
		}
		return h.restartKubelet(ctx)
	})
}
