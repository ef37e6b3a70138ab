package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	podnet "github.com/strake-k8s/strake/internal/node/podnet/agent"
	"github.com/strake-k8s/strake/internal/node/system"
)

// ResetRequest takes Kubernetes off a node. Its etcd member, if it had one, has been removed already.
type ResetRequest struct {
	Setup
	// ControlPlane has etcd's data deleted too.
	ControlPlane bool
}

func (h handlers) reset(ctx context.Context, r ResetRequest) error {
	return h.inSession(r.Setup, func(s *session) error {
		// With the kubeconfigs, reset would first ask a cluster that may be gone, and wait for it.
		if err := removeAll(doneMark, kubeDir+"/admin.conf", kubeDir+"/super-admin.conf", kubeletKubeconfig); err != nil {
			return err
		}
		if err := s.kubeadmReset(ctx); err != nil {
			return err
		}
		if err := errors.Join(removeAll(kubeDir+"/tmp"), removeRules(ctx, "iptables"), removeRules(ctx, "ip6tables"), unlinkBinaries()); err != nil {
			return err
		}
		if err := errors.Join(podnet.RemoveKubeProxy(), podnet.Forget(ctx, h.systemd)); err != nil {
			return err
		}
		if r.ControlPlane {
			if err := removeAll(etcdData); err != nil {
				return err
			}
		}
		// The mark that the node is Strake's to reset goes last, so that a reset which is cut off is made again.
		return removeAll(stateDir)
	})
}

func (s *session) kubeadmReset(ctx context.Context) error {
	// The version that the node runs may be older than the file's.
	for _, bin := range []string{linksDir, s.bin} {
		if _, err := exec.LookPath(filepath.Join(bin, "kubeadm")); err == nil {
			installed := session{bin: bin}
			return installed.kubeadm(ctx, "reset", "--force", "--skip-phases", "remove-etcd-member", "--cri-socket", CRISocket)
		}
	}
	return nil
}

// clusterRule matches the chains and rules of Kubernetes and of Calico. Calico's would go on dropping VXLAN from any host
// that was not a node at the time of the reset.
var clusterRule = regexp.MustCompile(`KUBE-|(^:|-[Ajg] )cali-|--comment "?cali:`)

func removeRules(ctx context.Context, family string) error {
	// A host may lack the program, or IPv6, and then has no such rules.
	saved, err := system.Run(ctx, family+"-save")
	lines := slices.Collect(strings.Lines(string(saved)))
	if hasRules := err == nil && slices.ContainsFunc(lines, clusterRule.MatchString); !hasRules {
		return nil
	}
	cmd := system.Command(ctx, family+"-restore")
	cmd.Stdin = strings.NewReader(strings.Join(slices.DeleteFunc(lines, clusterRule.MatchString), ""))
	_, err = system.Output(cmd)
	return err
}

// unlinkBinaries leaves programs that are not Strake's.
func unlinkBinaries() error {
	for _, name := range binaries() {
		path := filepath.Join(linksDir, name)
		if target, _ := os.Readlink(path); strings.HasPrefix(target, "/opt/strake/") {
			if err := os.Remove(path); err != nil {
				return err
			}
		}
	}
	return nil
}

// removeAll is os.RemoveAll, but fails at a file system that is mounted below a path, and leaves what is on it.
func removeAll(paths ...string) error {
	for _, path := range paths {
		top, err := os.Lstat(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err == nil {
			err = refuseMounts(path, top)
		}
		if err == nil {
			err = os.RemoveAll(path)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func refuseMounts(path string, top fs.FileInfo) error {
	return filepath.WalkDir(path, func(inner string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err == nil && info.Sys().(*syscall.Stat_t).Dev != top.Sys().(*syscall.Stat_t).Dev {
			return fmt.Errorf("cannot remove %s, since a file system is mounted at %s: unmount it", path, inner)
		}
		return err
	})
}
