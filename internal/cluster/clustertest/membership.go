package clustertest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"

	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
)

// fakeKubeadm is a node.Kubeadm. Its scripts have their effects in the order of the real ones.
type fakeKubeadm struct {
	fakeNode
	settings *kubeadm.Settings
	self     kubeadm.Node
}

func (k fakeKubeadm) script(ctx context.Context, name string, stages ...stage) error {
	return k.run(ctx, name, kubeadmLock, stages)
}

func (k fakeKubeadm) Status(ctx context.Context) (status kubeadm.Status, err error) {
	err = k.readAfter(ctx, "Status", kubeadmLock, func(m *machine) error { status = m.status(); return nil })
	return status, err
}

// pki returns the shared files. Each but the Secrets' keys holds just the CA's name.
func (m *machine) pki() kubeadm.PKI {
	pki := kubeadm.PKI{kubeadm.KeysFile: m.keys.Config()}
	for _, name := range []string{"ca.crt", "ca.key", "sa.key", "sa.pub", "front-proxy-ca.crt", "front-proxy-ca.key", "etcd/ca.crt", "etcd/ca.key"} {
		pki[name] = []byte(m.ca)
	}
	return pki.Shared()
}

// needKubeadm fails on a node that lacks the programs of the settings' version.
func (k fakeKubeadm) needKubeadm(m *machine) error {
	if !m.hasStaged(k.settings.Version()) {
		return fmt.Errorf("kubeadm %s is not on the node", k.settings.Version())
	}
	return nil
}

func (k fakeKubeadm) begin(how string) stage {
	return stage{"begin", func(m *machine) error {
		if k.self.ControlPlane && m.data.cluster != 0 {
			return errors.New("/var/lib/etcd/member holds the data of another etcd")
		}
		if err := k.needKubeadm(m); err != nil {
			return err
		}
		m.began = how
		return nil
	}}
}

func (k fakeKubeadm) putKeys(m *machine, ca string) {
	if m.ca = ca; k.self.ControlPlane {
		m.certsExpiry = time.Now().Add(certificateLife)
	}
}

func (k fakeKubeadm) makeKeys() stage {
	return stage{"make keys", func(m *machine) error { k.putKeys(m, fmt.Sprint("ca-", k.world.next())); return nil }}
}

func (k fakeKubeadm) takeKeys(pki kubeadm.PKI) stage {
	return stage{"put keys", func(m *machine) error {
		if err := pki.Check(); err != nil && k.self.ControlPlane {
			return err
		}
		k.putKeys(m, string(pki["ca.crt"]))
		keys, err := kubeadm.KeyringIn(pki)
		m.keys, m.loadedKeys = keys, keys
		return err
	}}
}

func (k fakeKubeadm) manifest(pod string) manifest {
	values := k.settings.ControlPlane()
	if pod == etcdPod {
		return manifest{tag: values.EtcdTag(), settings: values.Version(), written: time.Now()}
	}
	return manifest{tag: values.Version(), settings: values.String(), written: time.Now(), encrypts: values.Encrypts()}
}

// startKubelet does what both init and join do on the node itself. pods get their manifests.
func (k fakeKubeadm) startKubelet(m *machine, pods []string) error {
	if m.kubeconfig || len(m.manifests) > 0 || m.kubeletRuns() {
		return errors.New("preflight: the node has a kubelet or manifests already")
	}
	if !m.hasRuntime() {
		return errors.New("preflight: the container runtime is not running")
	}
	for _, pod := range pods {
		k.ensureKeys(m)
		m.manifests[pod] = k.manifest(pod)
	}
	m.kubeconfig, m.kubeletVersion, m.kubeletExpiry = true, k.settings.Version(), time.Now().Add(certificateLife)
	m.restartKubelet()
	return nil
}

// startPods starts a control plane whose etcd is a new one of planes, unless it has data already.
func (k fakeKubeadm) startPods(planes ...kubeadm.Node) stage {
	return stage{"start the pods", func(m *machine) error {
		if err := k.startKubelet(m, components); err != nil || m.data.cluster != 0 {
			return err
		}
		return k.world.bootstrapEtcd(m, planes)
	}}
}

// completeInit are the phases of init that need the API.
func (k fakeKubeadm) completeInit(first bool) []stage {
	return []stage{
		{"wait for the API", func(m *machine) error {
			if !k.world.serves(m) {
				return waitingError{errors.New("the API server is not ready")}
			}
			m.restartKubelet()
			return nil
		}},
		k.withAPI("upload", func(m *machine, o *objects) error {
			if first {
				o.uploaded, o.system = k.settings.Shared(), k.settings.System()
				o.tokens[m.Node] = true
			}
			return o.markCRISocket(m)
		}),
		k.finish(first),
	}
}

// withAPI is a stage that waits for the API as the node reaches it.
func (k fakeKubeadm) withAPI(name string, do func(*machine, *objects) error) stage {
	return stage{name, func(m *machine) error {
		e := k.world.apiOf(m)
		if e == nil {
			return waitingError{errors.New("the node cannot reach the API")}
		}
		return do(m, &e.objects)
	}}
}

func (k fakeKubeadm) finish(first bool) stage {
	return stage{"record", func(m *machine) error {
		m.kubeletValues, m.done = k.settings.Kubelet(k.self, first), true
		if k.self.ControlPlane {
			k.keep(m)
			k.world.etcdOf(m).inUse = true
		}
		return nil
	}}
}

func (k fakeKubeadm) keep(m *machine) {
	m.kept, m.controlPlaneValues = cloneMap(m.manifests), k.settings.ControlPlaneOf(k.self)
}

func (k fakeKubeadm) Init(ctx context.Context) error {
	return k.script(ctx, "Init", append([]stage{k.begin("init"), k.makeKeys(), k.startPods(k.self)}, k.completeInit(true)...)...)
}

func (k fakeKubeadm) Restore(ctx context.Context, pki kubeadm.PKI, data io.Reader) error {
	text, err := io.ReadAll(data)
	if err != nil {
		return err
	}
	backup, err := strconv.Atoi(string(text))
	if err != nil {
		return fmt.Errorf("the data is not that of a snapshot of the fake: %w", err)
	}
	unpack := stage{"unpack", func(m *machine) error { k.world.restoreEtcd(m, k.world.backups[backup]); return nil }}
	return k.script(ctx, "Restore", append([]stage{k.begin("init"), unpack, k.takeKeys(pki), k.startPods()}, k.completeInit(true)...)...)
}

func (k fakeKubeadm) MakePKI(ctx context.Context) (kubeadm.PKI, error) {
	if err := k.script(ctx, "MakePKI", k.begin("init"), k.makeKeys()); err != nil {
		return nil, err
	}
	var pki kubeadm.PKI
	err := k.change(k.on(func(m *machine) error { pki = m.pki(); return nil }))
	return pki, err
}

func (k fakeKubeadm) StartControlPlane(ctx context.Context, first bool, pki kubeadm.PKI, planes []kubeadm.Node) error {
	stages := []stage{k.startPods(planes...)}
	if !first {
		stages = slices.Insert(stages, 0, k.begin("join"), k.takeKeys(pki))
	}
	return k.script(ctx, "StartControlPlane", stages...)
}

func (k fakeKubeadm) FinishInit(ctx context.Context, first bool) error {
	return k.script(ctx, "FinishInit", k.completeInit(first)...)
}

func (k fakeKubeadm) Join(ctx context.Context, identity kube.Identity, pki kubeadm.PKI) error {
	stages := []stage{k.begin("join"), k.takeKeys(pki), k.withAPI("start the kubelet", func(m *machine, o *objects) error {
		if string(identity.Certificate) != kubeletCertificate(m.ca, m.Node) {
			return errors.New("the API does not accept the kubelet's certificate")
		}
		if n, _ := o.node(m.Node); n.Ready {
			return errors.New("a Node of this name is Ready in the cluster already")
		}
		if minor(o.uploaded.Version()) > minor(k.settings.Version()) {
			return errors.New("this kubeadm is older than the cluster")
		}
		if k.self.ControlPlane {
			return k.startKubelet(m, components[1:])
		}
		return k.startKubelet(m, nil)
	})}
	if k.self.ControlPlane {
		stages = append(stages,
			stage{"add the learner", k.world.addLearner},
			stage{"start etcd", func(m *machine) error { m.manifests[etcdPod] = k.manifest(etcdPod); return nil }},
			stage{"promote the learner", k.world.promote},
		)
	}
	stages = append(stages, k.withAPI("wait for the Node", func(m *machine, o *objects) error { return o.markCRISocket(m) }), k.finish(false))
	return k.script(ctx, "Join", stages...)
}

func (k fakeKubeadm) Reset(ctx context.Context) error {
	return k.script(ctx, "Reset",
		stage{"remove the kubeconfigs", func(m *machine) error { m.done, m.kubeconfig = false, false; return nil }},
		stage{"stop the pods", func(m *machine) error {
			k.world.disrupt(m, "reset")
			m.stopAll()
			m.files, m.lastEtcd = files{manifests: map[string]manifest{}}, ""
			return nil
		}},
		stage{"remove etcd's data", func(m *machine) error {
			if k.self.ControlPlane {
				m.data = etcdData{}
			}
			return nil
		}},
		stage{"remove the records", func(m *machine) error { m.records = records{}; return nil }},
	)
}
