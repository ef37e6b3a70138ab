package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/kube/addon"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
	"github.com/strake-k8s/strake/internal/wait"
)

const (
	// askTimeout bounds a question that a healthy control plane answers at once.
	askTimeout = 5 * time.Second
	// readyTimeout bounds the wait for the API, a node or the system's pods.
	readyTimeout = 5 * time.Minute
	// readyInterval spaces the tries of such a wait, each of which may be a TLS handshake.
	readyInterval = 250 * time.Millisecond
)

// apiView is what the API and etcd said.
type apiView struct {
	nodes map[string]kube.Node
	// shared and system are the settings that were last uploaded and last rolled out, or nil.
	shared, system kubeadm.Values
	nodeReader     bool
	// lacksKubeletBinding is set only where an API server depends on that binding.
	lacksKubeletBinding bool
	brokenCoreDNS       bool
	budgets             []kube.Blocker
	addons              *addon.Observed
	etcd                etcdView
	// removedAPIs are warnings, and read only for an upgrade to another minor version.
	removedAPIs []string
}

func (a *apiView) has(node string) bool { _, ok := a.nodes[node]; return ok }

// controlPlanes returns the machines that hold the cluster and have answered, those that stay first.
func (w *world) controlPlanes() []*site {
	return filter(sitesOf(w.followed), func(s *site) bool {
		status := s.get().status
		return s.node.ControlPlane() && status.Done && len(status.Credentials.Admin) > 0
	})
}

var errNoControlPlane = errors.New("no control plane answers")

// kube returns the one client of this command. It goes through SSH, so the API need not be open to this computer.
func (w *world) kube() (*kube.Client, error) {
	w.clientMu.Lock()
	defer w.clientMu.Unlock()
	if w.client != nil {
		return w.client, nil
	}
	planes := w.controlPlanes()
	if len(planes) == 0 {
		return nil, errNoControlPlane
	}
	var err error
	w.client, err = kube.Connect(planes[0].get().status.Credentials.Admin, w.dialAPI)
	return w.client, err
}

// dialAPI goes through any control plane's proxy, so one client outlasts their restarts and replacements.
func (w *world) dialAPI(ctx context.Context, network, _ string) (net.Conn, error) {
	err := errNoControlPlane
	for _, s := range w.controlPlanes() {
		for _, address := range []string{kubeadm.Endpoint, kubeadm.LocalEndpoint} {
			var tunnel net.Conn
			if tunnel, err = w.tunnel(s)(ctx, network, address); err == nil {
				return tunnel, nil
			}
		}
	}
	return nil, err
}

func (w *world) tunnel(s *site) kube.Dial {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := w.connect(ctx, s)
		if err != nil {
			return nil, err
		}
		return conn.Dial(ctx, network, address)
	}
}

// askAPI returns the client if the API is ready now.
func (w *world) askAPI(ctx context.Context) (*kube.Client, error) {
	client, err := w.kube()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	if err := client.Ping(ctx); err != nil {
		return nil, err
	}
	return client, nil
}

// awaitAPI returns the client once the API is ready.
func (w *world) awaitAPI(ctx context.Context, step *engine.Step) (client *kube.Client, err error) {
	err = wait.Until(ctx, readyTimeout, readyInterval, func(ctx context.Context) error {
		if client, err = w.askAPI(ctx); err != nil {
			step.Note("waiting for the API")
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("wait for the API: %w", err)
	}
	return client, nil
}

// observeAPI reads the cluster from the inside. That the API does not answer is no error.
func (w *world) observeAPI(ctx context.Context) error {
	client, err := w.askAPI(ctx)
	if w.apiErr = err; err != nil {
		return ctx.Err()
	}
	api := &apiView{}
	reads := []func() error{
		func() (err error) { api.nodes, err = client.Nodes(ctx); return err },
		func() (err error) { api.shared, api.system, err = readMarks(ctx, client); return err },
		func() (err error) { api.nodeReader, err = client.HasNodeReader(ctx); return err },
		func() (err error) { api.budgets, err = client.Budgets(ctx); return err },
		func() (err error) { api.addons, err = w.addons.Observe(ctx, client.Config); return err },
		func() (err error) { api.etcd, err = w.observeEtcd(ctx); return err },
	}
	if w.hasOldCoreDNS() {
		reads = append(reads, func() (err error) { api.brokenCoreDNS, err = client.NeedsCoreDNSFix(ctx); return err })
	}
	if slices.ContainsFunc(w.controlPlanes(), func(s *site) bool { return s.get().status.NeedsKubeletBinding() }) {
		reads = append(reads, func() error {
			has, err := client.HasKubeletBinding(ctx)
			api.lacksKubeletBinding = !has
			return err
		})
	}
	w.api = api
	return each(ctx, reads, func(_ context.Context, read func() error) error { return read() })
}

// hasOldCoreDNS reports whether the bundle's CoreDNS is older than the configuration that kubeadm gives it.
func (w *world) hasOldCoreDNS() bool { return w.profile.DNSTag == "v1.8.4" }

// The ConfigMap that records how far the cluster as a whole has been brought. Each key is written last in its step.
const (
	marksName  = "strake"
	markShared = "shared"
	markSystem = "system"
)

func readMarks(ctx context.Context, client *kube.Client) (shared, system kubeadm.Values, err error) {
	marks, err := client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, marksName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		marks, err = &corev1.ConfigMap{}, nil
	}
	if err != nil {
		return nil, nil, fmt.Errorf("read the ConfigMap %s: %w", marksName, err)
	}
	return kubeadm.ParseValues(marks.Data[markShared]), kubeadm.ParseValues(marks.Data[markSystem]), nil
}

func writeMark(ctx context.Context, client *kube.Client, key string, values kubeadm.Values) error {
	mark := applycorev1.ConfigMap(marksName, metav1.NamespaceSystem).WithData(map[string]string{key: values.String()})
	return wait.Until(ctx, readyTimeout, readyInterval, func(ctx context.Context) error {
		// A manager for each key, so that applying one leaves the other.
		_, err := client.CoreV1().ConfigMaps(metav1.NamespaceSystem).
			Apply(ctx, mark, metav1.ApplyOptions{FieldManager: "strake-" + key, Force: true})
		return err
	})
}

// serverClient returns a client of one control plane's own API server, past the proxies that would hide it.
func (w *world) serverClient(s *site) (*kube.Client, error) {
	admin := s.get().status.Credentials.Admin
	// One that is still joining has shown no credentials of its own.
	if planes := w.controlPlanes(); len(admin) == 0 && len(planes) > 0 {
		admin = planes[0].get().status.Credentials.Admin
	}
	return kube.Connect(admin, func(ctx context.Context, network, _ string) (net.Conn, error) {
		return w.tunnel(s)(ctx, network, kubeadm.LocalEndpoint)
	})
}

// askServer asks one control plane's own API server whether it is ready.
func (w *world) askServer(ctx context.Context, s *site) error {
	client, err := w.serverClient(s)
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	return client.Ping(ctx)
}

// awaitControlPlane waits until a control plane serves again. Its API server is not ready without its etcd.
func (w *world) awaitControlPlane(ctx context.Context, step *engine.Step, s *site) error {
	step.Notef("waiting for the API server on %s", s.node.Name)
	return wait.Until(ctx, readyTimeout, readyInterval, func(ctx context.Context) error { return w.askServer(ctx, s) })
}
