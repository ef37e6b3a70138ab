package agent

import (
	"context"
	"os"

	"github.com/strake-k8s/strake/internal/node/system"
)

// phaseThroughProxy runs a phase of init against any API server that is ready. From 1.37 kubeadm would use only this
// node's, unless the kubeconfig has another path than usual.
func (s *session) phaseThroughProxy(ctx context.Context, args ...string) error {
	const kubeconfig = WorkDir + "/admin.conf"
	if err := os.Symlink(kubeDir+"/admin.conf", kubeconfig); err != nil && !os.IsExist(err) {
		return err
	}
	return s.kubeadm(ctx, append(append([]string{"init", "phase"}, args...), "--kubeconfig", kubeconfig)...)
}

// UploadRequest puts the shared settings into the cluster, and the RBAC rules of this version of kubeadm.
type UploadRequest struct {
	ConfigRequest
	// RBACConfig is for the phase bootstrap-token, which makes those rules.
	RBACConfig string
}

func (h handlers) upload(ctx context.Context, r UploadRequest) error {
	return h.configured(ctx, r.ConfigRequest, func(s *session) error {
		const rbacPath = WorkDir + "/rbac.yaml"
		if err := writeWork(rbacPath, r.RBACConfig); err != nil {
			return err
		}
		if err := s.phaseThroughProxy(ctx, "upload-config", "all", "--config", configPath); err != nil {
			return err
		}
		return s.phaseThroughProxy(ctx, "bootstrap-token", "--skip-token-print", "--config", rbacPath)
	})
}

// KubeletRequest brings a kubelet to the settings that were uploaded, and restarts it.
type KubeletRequest struct {
	Setup
	// PatchesDir has the patches that the node joined with, if it had any.
	PatchesDir string
	// Flags is the content of kubeadm-flags.env.
	Flags  string
	Values string
}

func (h handlers) updateKubelet(ctx context.Context, r KubeletRequest) error {
	return h.inSession(r.Setup, func(s *session) error {
		args := []string{"upgrade", "node", "--skip-phases", "preflight,control-plane,addon"}
		if r.PatchesDir != "" {
			args = append(args, "--patches", r.PatchesDir)
		}
		if err := s.kubeadm(ctx, args...); err != nil {
			return err
		}
		// An older kubeadm may have written a flag that this kubelet rejects. Only the release that removed it takes it out.
		if err := system.WriteFile(kubeletFlags, []byte(r.Flags), 0o644); err != nil {
			return err
		}
		if err := s.linkBinaries(); err != nil {
			return err
		}
		if err := h.restartKubelet(ctx); err != nil {
			return err
		}
		return recordKubelet(r.Values)
	})
}

// ControlPlaneRequest brings a control plane's certificates and static pods to a configuration.
type ControlPlaneRequest struct {
	ConfigRequest
	Files ServerFiles
	// Renew renews all certificates.
	Renew bool
	// Reissue is done with ReissueConfig, whose certificatesDir is ScratchPKIDir.
	Reissue       []Reissue
	ReissueConfig string
	// Swap is nil if the pods stay as they are.
	Swap *Swap
}

func (h handlers) updateControlPlane(ctx context.Context, r ControlPlaneRequest) (swapped Swapped, err error) {
	err = h.configured(ctx, r.ConfigRequest, func(s *session) (err error) {
		if err := s.updateCertificates(ctx, r); err != nil {
			return err
		}
		if r.Swap != nil {
			if err := s.swapPods(ctx, *r.Swap); err != nil {
				return err
			}
		}
		swapped, err = listSwapped()
		return err
	})
	return swapped, err
}

func (s *session) updateCertificates(ctx context.Context, r ControlPlaneRequest) error {
	if err := r.Files.write(); err != nil {
		return err
	}
	if r.Renew {
		if err := s.renewAll(ctx); err != nil {
			return err
		}
	}
	for _, certificate := range r.Reissue {
		if err := s.reissue(ctx, r.ReissueConfig, certificate); err != nil {
			return err
		}
	}
	return nil
}
