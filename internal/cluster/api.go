package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/strake-k8s/strake/internal/cluster/connect"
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
func (w *world) kube() (connect.API, error) {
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
	w.client, err = w.Clients.API(connect.Target{Credentials: planes[0].get().status.Credentials, Dial: w.dialAPI})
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
func (w *world) askAPI(ctx context.Context) (connect.API, error) {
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
func (w *world) awaitAPI(ctx context.Context, step *engine.Step) (client connect.API, err error) {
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
		func() (err error) { api.addons, err = client.ObserveAddons(ctx, w.addons); return err },
		func() (err error) { api.etcd, err = w.observeEtcd(ctx); return err },
		func() (err error) { api.brokenCoreDNS, err = client.NeedsCoreDNSFix(ctx, w.profile.DNSTag); return err },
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

// The ConfigMap that records how far the cluster as a whole has been brought. Each key is written last in its step.
const (
	markShared = "shared"
	markSystem = "system"
)

func readMarks(ctx context.Context, client connect.API) (shared, system kubeadm.Values, err error) {
	marks, err := client.Marks(ctx)
	return kubeadm.ParseValues(marks[markShared]), kubeadm.ParseValues(marks[markSystem]), err
}

func writeMark(ctx context.Context, client connect.API, key string, values kubeadm.Values) error {
	return client.WriteMark(ctx, key, values.String())
}

// serverClient returns a client of one control plane's own API server, past the proxies that would hide it.
func (w *world) serverClient(s *site) (connect.API, error) {
	admin := s.get().status.Credentials
	// One that is still joining has shown no credentials of its own.
	if planes := w.controlPlanes(); len(admin.Admin) == 0 && len(planes) > 0 {
		admin = planes[0].get().status.Credentials
	}
	return w.Clients.API(connect.Target{Machine: s.get().machine, Credentials: admin, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return w.tunnel(s)(ctx, network, kubeadm.LocalEndpoint)
	}})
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
