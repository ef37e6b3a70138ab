package clustertest

import (
	"context"
	"errors"
	"maps"
	"path"
	"strings"
	"time"

	"github.com/strake-k8s/strake/internal/node/kubeadm"
)

func (k fakeKubeadm) Upload(ctx context.Context) error {
	return k.script(ctx, "Upload", k.withAPI("upload", func(m *machine, o *objects) error {
		if err := k.needKubeadm(m); err != nil {
			return err
		}
		o.uploaded = k.settings.Shared()
		return nil
	}))
}

func (k fakeKubeadm) UpdateControlPlane(ctx context.Context, status kubeadm.Status) (map[string]time.Time, error) {
	// The API server stops before its etcd.
	return k.swap(ctx, "UpdateControlPlane", status, apiServerPod, etcdPod, "kube-controller-manager", "kube-scheduler")
}

func (k fakeKubeadm) UpdateAllButEtcd(ctx context.Context, status kubeadm.Status) (map[string]time.Time, error) {
	return k.swap(ctx, "UpdateAllButEtcd", status, components[1:]...)
}

func (k fakeKubeadm) swap(ctx context.Context, name string, status kubeadm.Status, pods ...string) (swapped map[string]time.Time, err error) {
	stages := []stage{{"renew", func(m *machine) error {
		if err := k.needKubeadm(m); err != nil {
			return err
		}
		k.ensureKeys(m)
		if status.ControlPlane.Version() != k.settings.Version() {
			m.certsExpiry = time.Now().Add(certificateLife)
		}
		return nil
	}}}
	for _, pod := range pods {
		stages = append(stages, stage{"swap " + pod, func(m *machine) error {
			if wanted := k.manifest(pod); !wanted.same(m.manifests[pod]) {
				m.manifests[pod] = wanted
			}
			return nil
		}})
	}
	if err := k.script(ctx, name, stages...); err != nil {
		return nil, err
	}
	err = k.change(k.on(func(m *machine) error { swapped = m.swapped(); return nil }))
	return swapped, err
}

func (m *machine) swapped() map[string]time.Time {
	swapped := map[string]time.Time{}
	for _, pod := range m.drifted() {
		swapped[pod] = m.manifests[pod].written
	}
	return swapped
}

func (k fakeKubeadm) SwappedPods(ctx context.Context) (swapped map[string]time.Time, err error) {
	err = k.readAfter(ctx, "SwappedPods", kubeadmLock, func(m *machine) error { swapped = m.swapped(); return nil })
	return swapped, err
}

func (m *machine) putBack(pod string) {
	kept := m.kept[pod]
	kept.written = time.Now()
	m.manifests[pod] = kept
}

func (k fakeKubeadm) RollBack(ctx context.Context, pods []string) error {
	return k.script(ctx, "RollBack", stage{"put back", func(m *machine) error {
		for _, pod := range pods {
			m.putBack(pod)
		}
		return nil
	}})
}

func (k fakeKubeadm) RollBackEtcdIfNeverRan(ctx context.Context) (bool, error) {
	back := false
	err := k.script(ctx, "RollBackEtcdIfNeverRan", stage{"put back", func(m *machine) error {
		if back = m.etcdNeverRan(); back {
			m.putBack(etcdPod)
		}
		m.restartKubelet()
		return nil
	}})
	return err == nil && back, err
}

func (k fakeKubeadm) CommitControlPlane(ctx context.Context) error {
	return k.script(ctx, "CommitControlPlane", stage{"record", func(m *machine) error { k.keep(m); return nil }})
}

func (k fakeKubeadm) SetEtcdQuota(ctx context.Context, status kubeadm.Status) error {
	return k.script(ctx, "SetEtcdQuota",
		stage{"restart", func(m *machine) error {
			delete(m.pods, apiServerPod)
			delete(m.pods, etcdPod)
			m.restartKubelet()
			return nil
		}},
		stage{"record", func(m *machine) error {
			m.controlPlaneValues = status.ControlPlane.WithQuotaOf(k.settings.ControlPlane())
			return nil
		}},
	)
}

func (k fakeKubeadm) UpdateKubelet(ctx context.Context, status kubeadm.Status) error {
	return k.script(ctx, "UpdateKubelet",
		k.withAPI("upgrade node", func(m *machine, o *objects) error {
			if !o.nodes[m.Node].hasCRISocket {
				return errors.New("the Node is missing, or does not name its CRI socket")
			}
			if !maps.Equal(o.uploaded, k.settings.Shared()) {
				k.world.violate("the kubelet of %s was configured from settings that had not been uploaded", m.Node)
			}
			return k.needKubeadm(m)
		}),
		stage{"restart", func(m *machine) error {
			if m.kubeletVersion != k.settings.Version() {
				k.world.disrupt(m, "given another kubelet")
				// Another version may hash the static pods differently.
				clear(m.pods)
			}
			m.kubeletVersion = k.settings.Version()
			m.restartKubelet()
			return nil
		}},
		stage{"record", func(m *machine) error { m.kubeletValues = k.settings.Kubelet(k.self, status.RanInit); return nil }},
	)
}

func (k fakeKubeadm) Repair(ctx context.Context, files []string) error {
	return k.script(ctx, "Repair", stage{"restart", func(m *machine) error {
		for _, file := range files {
			m.putBack(strings.TrimSuffix(path.Base(file), ".yaml"))
		}
		m.restartKubelet()
		return nil
	}})
}

func (k fakeKubeadm) RenewControlPlane(ctx context.Context) error {
	return k.script(ctx, "RenewControlPlane",
		stage{"renew", func(m *machine) error { m.certsExpiry = time.Now().Add(certificateLife); return nil }},
		stage{"restart", func(m *machine) error {
			// etcd reads its certificates at each handshake, and goes on.
			maps.DeleteFunc(m.pods, func(name string, _ pod) bool { return name != etcdPod })
			m.restartKubelet()
			return nil
		}},
	)
}

func kubeletCertificate(ca, node string) string { return ca + " signs " + node }

func (k fakeKubeadm) IssueKubeletCertificate(ctx context.Context, node string) (pem []byte, err error) {
	err = k.readAfter(ctx, "IssueKubeletCertificate "+node, kubeadmLock, func(m *machine) error {
		pem = []byte(kubeletCertificate(m.ca, node))
		return nil
	})
	return pem, err
}

func (k fakeKubeadm) InstallKubeletCertificate(ctx context.Context, pem []byte) error {
	return k.script(ctx, "InstallKubeletCertificate", stage{"install", func(m *machine) error {
		if string(pem) != kubeletCertificate(m.ca, m.Node) {
			k.world.violate("the kubelet of %s got a certificate that is not its own", m.Node)
		}
		m.kubeletExpiry = time.Now().Add(certificateLife)
		m.restartKubelet()
		return nil
	}})
}
