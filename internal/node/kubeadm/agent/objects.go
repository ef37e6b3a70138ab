package agent

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/strake-k8s/strake/internal/node/system"
)

// DryRunPatchesDir has Setup.Patches in a dry run. It is relative, since each such run has a folder of its own.
const DryRunPatchesDir = "patches"

// DryRunRequest has `kubeadm init` print what it would put into the cluster.
type DryRunRequest struct {
	Setup
	Config string
	// Kubeconfig stands in for admin.conf.
	Kubeconfig string
}

// dryRun takes no lock, and works in a folder in memory that it removes.
func dryRun(ctx context.Context, r DryRunRequest) (printed string, err error) {
	dir, err := os.MkdirTemp("/dev/shm", "strake-kubeadm-")
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	errs := []error{
		os.Mkdir(filepath.Join(dir, DryRunPatchesDir), 0o700),
		writeWork(filepath.Join(dir, "config.yaml"), r.Config), writeWork(filepath.Join(dir, "admin.conf"), r.Kubeconfig),
	}
	for target, patch := range r.Patches {
		errs = append(errs, writeWork(filepath.Join(dir, DryRunPatchesDir, target+".json"), patch))
	}
	if err := errors.Join(errs...); err != nil {
		return "", err
	}
	cmd := system.Command(ctx, filepath.Join(r.Bin, "kubeadm"), "init", "--dry-run", "--config", "config.yaml", "--skip-token-print")
	// kubeadm would copy this login's proxy variables into kube-proxy's pods.
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "KUBEADM_INIT_DRYRUN_DIR=" + dir}
	output, err := system.Output(cmd)
	return string(output), err
}

// issueSuperuser uses the kubeadm that the node runs, since the file's version may not be there yet.
func (h handlers) issueSuperuser(ctx context.Context, r ConfigRequest) ([]byte, error) {
	r.Bin = linksDir
	// The key must stay out of the log.
	var kubeconfig bytes.Buffer
	err := h.configured(ctx, r, func(s *session) error {
		cmd := s.command(ctx, "kubeconfig", "user", "--config", configPath,
			"--org", "system:masters", "--client-name", "strake:repair", "--validity-period", "5m")
		cmd.Stdout = &kubeconfig
		return runLogged(cmd)
	})
	return kubeconfig.Bytes(), err
}
