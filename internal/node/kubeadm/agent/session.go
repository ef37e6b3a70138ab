package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/node/stage/ctr"
	"github.com/strake-k8s/strake/internal/node/system"
)

// The paths that kubeadm's configuration names.
const (
	// WorkDir exists while a call runs. It is in memory, and holds the secrets that only that call needs.
	WorkDir = "/run/strake-kubeadm"
	// PatchesDir has Setup.Patches.
	PatchesDir = WorkDir + "/patches"
	// DiscoveryPath has the kubeconfig by which a node joins.
	DiscoveryPath = WorkDir + "/discovery.conf"
	// ScratchPKIDir is where a certificate is made before it replaces the one in PKIDir.
	ScratchPKIDir = WorkDir + "/pki"

	PKIDir       = kubeDir + "/pki"
	ManifestDir  = kubeDir + "/manifests"
	EtcdManifest = ManifestDir + "/etcd.yaml"
	CRISocket    = "unix://" + ctr.Socket
	// AuditPolicyPrefix begins the path of an audit policy.
	AuditPolicyPrefix = PKIDir + "/audit-policy-"
)

const (
	kubeDir    = "/etc/kubernetes"
	kubeletDir = "/var/lib/kubelet"
	linksDir   = "/usr/local/bin"
	configPath = WorkDir + "/config.yaml"
	joinPath   = WorkDir + "/join.yaml"

	kubeletUnit        = "kubelet.service"
	kubeletKubeconfig  = kubeDir + "/kubelet.conf"
	kubeletFlags       = kubeletDir + "/kubeadm-flags.env"
	kubeletCertificate = kubeletDir + "/pki/kubelet-client-current.pem"
)

// Setup is in each request that runs kubeadm.
type Setup struct {
	// Bin is the folder that has kubeadm, kubelet and kubectl in the version to use.
	Bin string
	// Patches are kubeadm's, in JSON, by their targets.
	Patches map[string]string
}

// ServerFiles are those that the API server's flags name, beside kubeadm's own.
type ServerFiles struct {
	// Public has contents by their paths.
	Public map[string]string
	// FirstKeys go to KeysPath, unless the node has keys already.
	FirstKeys []byte
}

func (f ServerFiles) write() error {
	for path, content := range f.Public {
		if err := system.WriteFile(path, []byte(content), 0o644); err != nil {
			return err
		}
	}
	return ensureKeys(f.FirstKeys)
}

type handlers struct{ systemd system.Systemd }

// session is one call that holds the lock and has WorkDir.
type session struct {
	handlers
	bin string
}

// inSession runs work with a fresh WorkDir, and removes that afterwards. The caller holds the lock.
func (h handlers) inSession(setup Setup, work func(*session) error) (err error) {
	defer func() { err = errors.Join(err, os.RemoveAll(WorkDir)) }()
	// A call that was killed has left its folder behind.
	if err := errors.Join(os.RemoveAll(WorkDir), os.MkdirAll(PatchesDir, 0o700), os.MkdirAll(stateDir, 0o700)); err != nil {
		return err
	}
	for target, patch := range setup.Patches {
		if err := writeWork(filepath.Join(PatchesDir, target+".json"), patch); err != nil {
			return err
		}
	}
	return work(&session{handlers: h, bin: setup.Bin})
}

func writeWork(path, content string) error { return os.WriteFile(path, []byte(content), 0o600) }

// command returns a run of kubeadm that keeps the lock for as long as it lives.
func (s *session) command(ctx context.Context, args ...string) *exec.Cmd {
	return system.Command(ctx, filepath.Join(s.bin, "kubeadm"), args...)
}

func (s *session) kubeadm(ctx context.Context, args ...string) error {
	return runLogged(s.command(ctx, args...))
}

// runLogged sends kubeadm's output to a file. If it went to a pipe, kubeadm would die halfway along with the reader.
func runLogged(cmd *exec.Cmd) error {
	log, err := os.OpenFile(logPath, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	if cmd.Stdout == nil {
		cmd.Stdout = log
	}
	cmd.Stderr = log
	if err := cmd.Run(); err != nil {
		output, _ := os.ReadFile(logPath)
		lines := slices.DeleteFunc(strings.Split(string(output), "\n"), func(line string) bool {
			return strings.TrimSpace(line) == "" || strings.HasPrefix(line, "To see the stack trace")
		})
		lines = append(lines[max(0, len(lines)-12):], "kubeadm's whole output is in "+logPath+" on this node")
		return fmt.Errorf("kubeadm: %w\n%s", err, strings.Join(lines, "\n"))
	}
	return nil
}

// validate writes a configuration to path, and has kubeadm check it.
func (s *session) validate(ctx context.Context, path, config string) error {
	if err := writeWork(path, config); err != nil {
		return err
	}
	return s.kubeadm(ctx, "config", "validate", "--config", path)
}

func binaries() []string { return []string{"kubeadm", "kubectl", "kubelet"} }

// linkBinaries makes the session's version the one that the node runs.
func (s *session) linkBinaries() error {
	for _, name := range binaries() {
		if err := system.Symlink(filepath.Join(s.bin, name), filepath.Join(linksDir, name)); err != nil {
			return err
		}
	}
	return nil
}

func (h handlers) restartKubelet(ctx context.Context) error {
	return h.systemd.Do(ctx, system.Restart, kubeletUnit)
}
