package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/node/stage/ctr"
	"github.com/strake-k8s/strake/internal/node/system"
)

const (
	etcd      = "etcd"
	apiServer = "kube-apiserver"
)

// apiPods are the static pods other than etcd.
func apiPods() []string { return []string{apiServer, "kube-controller-manager", "kube-scheduler"} }

func staticPods() []string { return append([]string{etcd}, apiPods()...) }

// ManifestPath returns the path of a static pod's manifest.
func ManifestPath(pod string) string { return ManifestDir + "/" + pod + ".yaml" }

// Swap replaces the manifests of the API server, the controller manager and the scheduler, where they differ.
// `kubeadm upgrade` writes the same, but waits after each until its mirror pod has caught up.
type Swap struct {
	// Etcd adds etcd's manifest. With EtcdLater, only its image is pulled.
	Etcd, EtcdLater bool
	// Restart names pods to restart even if their manifests stay, since a file that they mount has changed.
	Restart []string
}

// swapper is a Swap under way.
type swapper struct {
	// changed has the paths of the new manifests that are not in place yet, by pod.
	changed map[string]string
	// stale are the pods that are yet to be restarted, with a new manifest or without.
	stale map[string]bool
	// outgoing are the containers of the pods that were swapped.
	outgoing []string
	swapped  bool
}

func (s *session) swapPods(ctx context.Context, swap Swap) error {
	changed, err := s.changedManifests(ctx, swap.Etcd)
	if err != nil {
		return err
	}
	var images []string
	for _, pod := range staticPods() {
		if manifest, ok := changed[pod]; ok {
			images = append(images, imagesOf(manifest)...)
		}
	}
	if err := s.ensureImages(ctx, images); err != nil {
		return err
	}
	return s.restartPods(ctx, changed, swap)
}

// restartPods puts the manifests in changed in place, and restarts those pods and the others that swap names.
func (h handlers) restartPods(ctx context.Context, changed map[string]string, swap Swap) error {
	w := &swapper{changed: changed, stale: map[string]bool{}}
	for _, pod := range staticPods() {
		w.stale[pod] = changed[pod] != "" || slices.Contains(swap.Restart, pod)
	}
	if w.stale[etcd] && !swap.EtcdLater {
		if err := w.swapEtcd(ctx); err != nil {
			return err
		}
	}
	for _, pod := range apiPods() {
		if err := w.swap(ctx, pod); err != nil {
			return err
		}
	}
	if !w.swapped {
		return nil
	}
	// The kubelet stops the old pods at once, and then waits out back-offs of 20 s or more, which a restart clears.
	if err := awaitExit(ctx, w.outgoing); err != nil {
		return err
	}
	return h.restartKubelet(ctx)
}

// changedManifests has kubeadm write the manifests into WorkDir, and returns those that differ from the node's.
func (s *session) changedManifests(ctx context.Context, withEtcd bool) (map[string]string, error) {
	const dir = WorkDir + "/pods"
	pods, phases := apiPods(), [][2]string{{"control-plane", "all"}}
	if withEtcd {
		pods, phases = staticPods(), append(phases, [2]string{"etcd", "local"})
	}
	if err := os.Mkdir(dir, 0o700); err != nil {
		return nil, err
	}
	for _, phase := range phases {
		cmd := s.command(ctx, "init", "phase", phase[0], phase[1], "--dry-run", "--config", configPath)
		cmd.Env = append(os.Environ(), "KUBEADM_INIT_DRYRUN_DIR="+dir)
		if err := runLogged(cmd); err != nil {
			return nil, err
		}
	}
	// Each dry run makes a folder of its own below dir.
	written := map[string]string{}
	err := filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if pod, ok := strings.CutSuffix(filepath.Base(path), ".yaml"); ok {
			written[pod] = path
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	changed := map[string]string{}
	for _, pod := range pods {
		manifest, ok := written[pod]
		if !ok {
			return nil, fmt.Errorf("kubeadm's dry run wrote no manifest for %s", pod)
		}
		if !sameContent(manifest, ManifestPath(pod)) {
			changed[pod] = manifest
		}
	}
	return changed, nil
}

// swap does nothing for a pod that is up to date.
func (w *swapper) swap(ctx context.Context, pod string) error {
	if !w.stale[pod] {
		return nil
	}
	containers, err := ctr.SystemContainers(ctx, pod)
	if err != nil {
		return err
	}
	w.stale[pod], w.outgoing, w.swapped = false, append(w.outgoing, containers...), true
	if manifest, ok := w.changed[pod]; ok {
		return copyFile(manifest, ManifestPath(pod), 0o600)
	}
	ctr.Terminate(ctx, containers)
	return nil
}

// swapEtcd stops the API server first. One whose etcd is down holds requests for many seconds, while one that has
// stopped sends its clients to another. A kubelet that starts beside the former also holds its pods back for minutes.
func (w *swapper) swapEtcd(ctx context.Context) error {
	servers, err := ctr.SystemContainers(ctx, apiServer)
	if err != nil {
		return err
	}
	w.stale[apiServer] = true
	if err := w.swap(ctx, apiServer); err != nil {
		return err
	}
	if err := awaitExit(ctx, servers); err != nil {
		return err
	}
	return w.swap(ctx, etcd)
}

// restartPod returns once all that runs of a static pod has started since the call.
func (h handlers) restartPod(ctx context.Context, pod string) error {
	containers, err := ctr.SystemContainers(ctx, pod)
	if err != nil {
		return err
	}
	// An API server may take a minute to finish its requests.
	for range 3 {
		ctr.Terminate(ctx, containers)
		if err := awaitExit(ctx, containers); err != nil {
			return err
		}
		if running, err := ctr.AnyRunning(ctx, containers); err != nil {
			return err
		} else if !running {
			return h.restartKubelet(ctx)
		}
	}
	return errors.New("the pod's old container does not exit")
}

// awaitExit gives containers 30 s to exit. It fails only if ctx ends.
func awaitExit(ctx context.Context, containers []string) error {
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); {
		if running, _ := ctr.AnyRunning(ctx, containers); !running || system.Sleep(ctx, 200*time.Millisecond) != nil {
			break
		}
	}
	return context.Cause(ctx)
}

// Swapped has the pods that differ from those last seen to work, with the times of their manifests by the node's clock.
type Swapped map[string]time.Time

func (h handlers) swappedPods(_ context.Context, _ rpc.None) (swapped Swapped, err error) {
	err = h.inSession(Setup{}, func(*session) (err error) {
		swapped, err = listSwapped()
		return err
	})
	return swapped, err
}

func listSwapped() (Swapped, error) {
	swapped := Swapped{}
	for _, pod := range staticPods() {
		manifest := ManifestPath(pod)
		if !exists(copyOf(manifest)) || sameContent(manifest, copyOf(manifest)) {
			continue
		}
		if info, err := os.Stat(manifest); err == nil {
			swapped[pod] = info.ModTime().Truncate(time.Millisecond)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return swapped, nil
}

// rollBackEtcd puts back etcd's manifest only if the new one provably never ran, and reports whether it did.
func (h handlers) rollBackEtcd(ctx context.Context, _ rpc.None) (rolledBack bool, err error) {
	err = h.inSession(Setup{}, func(*session) (err error) {
		defer func() { err = errors.Join(err, h.systemd.Do(context.WithoutCancel(ctx), system.Start, kubeletUnit)) }()
		// The kubelet must not start the new etcd between the check and the change.
		if err := h.systemd.Do(ctx, system.Stop, kubeletUnit); err != nil {
			return err
		}
		if rolledBack = etcdNeverRan(ctx); !rolledBack {
			return nil
		}
		return restoreCopies(EtcdManifest)
	})
	return rolledBack && err == nil, err
}
