package observe

import (
	"context"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/strake-k8s/strake/internal/cluster/connect"
	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/kube/addon"
	"github.com/strake-k8s/strake/internal/kube/addon/builtin"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
	"github.com/strake-k8s/strake/internal/wait"
)

// kube returns the one client of this command. It goes through SSH, so the API need not be open to this computer.
func (s *Session) kube() (connect.API, error) {
	s.clientMu.Lock()
	defer s.clientMu.Unlock()
	if s.client != nil {
		return s.client, nil
	}
	planes := s.ControlPlanes()
	if len(planes) == 0 {
		return nil, model.ErrNoControlPlane
	}
	var err error
	s.client, err = s.env.Clients.API(connect.Target{Credentials: s.State(planes[0]).Status.Credentials, Dial: s.dialAPI})
	return s.client, err
}

// dialAPI goes through any control plane's proxy, so one client outlasts their restarts and replacements.
func (s *Session) dialAPI(ctx context.Context, network, _ string) (net.Conn, error) {
	err := model.ErrNoControlPlane
	for _, m := range s.ControlPlanes() {
		for _, address := range []string{kubeadm.Endpoint, kubeadm.LocalEndpoint} {
			var tunnel net.Conn
			if tunnel, err = s.tunnel(m)(ctx, network, address); err == nil {
				return tunnel, nil
			}
		}
	}
	return nil, err
}

func (s *Session) tunnel(m *model.Machine) kube.Dial {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := s.Connect(ctx, m)
		if err != nil {
			return nil, err
		}
		return conn.Dial(ctx, network, address)
	}
}

// AskAPI returns the client if the API is ready now.
func (s *Session) AskAPI(ctx context.Context) (connect.API, error) {
	client, err := s.kube()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, connect.AnswerTimeout)
	defer cancel()
	if err := client.Ping(ctx); err != nil {
		return nil, err
	}
	return client, nil
}

// AwaitAPI returns the client once the API is ready.
func (s *Session) AwaitAPI(ctx context.Context, step *engine.Step) (client connect.API, err error) {
	err = wait.Until(ctx, connect.ReadyTimeout, connect.ReadyInterval, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, connect.AskTimeout)
		defer cancel()
		if client, err = s.AskAPI(ctx); err != nil {
			step.Note("waiting for the API")
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("wait for the API: %w", err)
	}
	return client, nil
}

// Addons are those of a plan.
type Addons interface {
	// Load reads the file's.
	Load() error
	// Choose adds the built-in ones, and brings the snapshot's profile and settings up to that choice.
	Choose(snapshot *model.Snapshot, survey builtin.Survey) (*addon.Set, error)
}

// observeKubernetes reads the cluster from the inside. That the API does not answer is no error.
func (s *Session) observeKubernetes(ctx context.Context, addons Addons) error {
	if err := addons.Load(); err != nil {
		return err
	}
	if err := s.awaitInterruptedSwaps(ctx); err != nil {
		return err
	}
	client, err := s.AskAPI(ctx)
	if s.APIErr = err; err != nil {
		if s.Bootstrapped || ctx.Err() != nil {
			return ctx.Err()
		}
		_, err := addons.Choose(s.Snapshot, builtin.Survey{})
		return err
	}
	s.API = &model.API{Granted: map[kube.Agent]bool{}}
	if err := s.readAPI(ctx, client, addons); err != nil {
		if !s.Bootstrapped || !hasNoRights(ctx, client, err) {
			return err
		}
		s.API, s.APIErr = nil, model.ErrNoRights
		return nil
	}
	return s.observeRemovedAPIs(ctx, client)
}

func (s *Session) readAPI(ctx context.Context, client connect.API, addons Addons) error {
	api, dnsTag := s.API, s.Profile.DNSTag
	reads := []func() error{
		func() error { return s.readNodesAndAddons(ctx, client, addons) },
		func() (err error) { api.Shared, api.System, err = readMarks(ctx, client); return err },
		func() error { return s.readRights(ctx, client) },
		func() (err error) { api.Budgets, err = client.Budgets(ctx); return err },
		func() (err error) { api.Etcd, err = s.ObserveEtcd(ctx); return err },
		func() (err error) { api.BrokenCoreDNS, err = client.NeedsCoreDNSFix(ctx, dnsTag); return err },
	}
	if slices.ContainsFunc(s.ControlPlanes(), func(m *model.Machine) bool { return s.State(m).Status.NeedsKubeletBinding() }) {
		reads = append(reads, func() error {
			has, err := client.HasKubeletBinding(ctx)
			api.LacksKubeletBinding = !has
			return err
		})
	}
	if slices.ContainsFunc(s.Nodes, func(n *model.Node) bool { return len(n.Outgoing) > 0 }) {
		reads = append(reads, func() (err error) { s.LocalVolumes, err = client.LocalVolumes(ctx); return err })
	}
	return atOnce(ctx, reads...)
}

func atOnce(ctx context.Context, reads ...func() error) error {
	return connect.Each(ctx, reads, func(_ context.Context, read func() error) error { return read() })
}

// readNodesAndAddons reads the add-ons and kubeadm's objects last, since the Nodes and the survey decide which there are.
func (s *Session) readNodesAndAddons(ctx context.Context, client connect.API, addons Addons) error {
	var survey builtin.Survey
	err := atOnce(ctx,
		func() (err error) { s.API.Nodes, err = client.Nodes(ctx); return err },
		func() (err error) { survey, err = client.SurveyBuiltins(ctx, s.File); return err })
	if err != nil {
		return err
	}
	set, err := addons.Choose(s.Snapshot, survey)
	if err != nil {
		return err
	}
	return atOnce(ctx,
		func() (err error) { s.API.Addons, err = client.ObserveAddons(ctx, set); return err },
		func() (err error) { s.API.Objects, err = s.readObjects(ctx, client); return err })
}

func (s *Session) readRights(ctx context.Context, client connect.API) error {
	var mu sync.Mutex
	err := connect.Each(ctx, kube.Agents(), func(ctx context.Context, agent kube.Agent) error {
		granted, err := client.Granted(ctx, agent)
		mu.Lock()
		defer mu.Unlock()
		s.API.Granted[agent] = granted
		return err
	})
	if err == nil && s.UsesVXLAN() && !s.API.Granted[kube.PodNetworkAgent] {
		s.API.Policies, err = client.Policies(ctx)
	}
	return err
}

func readMarks(ctx context.Context, client connect.API) (shared, system kubeadm.Values, err error) {
	marks, err := client.Marks(ctx)
	return kubeadm.ParseValues(marks[connect.MarkShared]), kubeadm.ParseValues(marks[connect.MarkSystem]), err
}

// clientFrom returns a client that connects to an address from a control plane, past the proxies.
func (s *Session) clientFrom(m *model.Machine, address string) (connect.API, error) {
	admin := s.State(m).Status.Credentials
	// One that is still joining has shown no credentials of its own.
	if planes := s.ControlPlanes(); len(admin.Admin) == 0 && len(planes) > 0 {
		admin = s.State(planes[0]).Status.Credentials
	}
	return s.env.Clients.API(connect.Target{Machine: s.State(m).Instance, Credentials: admin, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return s.tunnel(m)(ctx, network, address)
	}})
}

// AskServer asks one control plane's own API server whether it is ready.
func (s *Session) AskServer(ctx context.Context, m *model.Machine) error {
	return s.AskFrom(ctx, m, kubeadm.LocalEndpoint)
}

// AskFrom asks, from a control plane, whether the API server at an address is ready.
func (s *Session) AskFrom(ctx context.Context, m *model.Machine, address string) error {
	client, err := s.clientFrom(m, address)
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, connect.AskTimeout)
	defer cancel()
	return client.Ping(ctx)
}

// WithServers lends use a client for the API server of each of planes.
func (s *Session) WithServers(planes []*model.Machine, use func([]kube.Server) error) error {
	var servers []kube.Server
	for _, m := range planes {
		client, err := s.clientFrom(m, kubeadm.LocalEndpoint)
		if err != nil {
			return fmt.Errorf("%s: %w", m.Config.Name, err)
		}
		defer client.Close()
		servers = append(servers, client.Server("the API server on "+m.Config.Name))
	}
	return use(servers)
}

// observeRemovedAPIs asks the API servers that are to get a later minor version, if there are any, for what it removes.
func (s *Session) observeRemovedAPIs(ctx context.Context, client connect.API) error {
	wanted := s.Settings.Version()
	behind := model.Filter(s.ControlPlanes(), func(m *model.Machine) bool { return model.IsLaterMinor(s.State(m).Status.APIServerVersion, wanted) })
	return s.WithServers(behind, func(servers []kube.Server) error {
		s.API.RemovedAPIs = client.RemovedAPIWarnings(ctx, servers, wanted)
		return ctx.Err()
	})
}

// restartTimeout bounds a plan's wait for a control plane that a killed apply left restarting.
const restartTimeout = 90 * time.Second

// awaitInterruptedSwaps lets the pods that a killed apply was swapping come up. A plan made meanwhile would take their
// etcd member for broken, and refuse to go on with the others.
func (s *Session) awaitInterruptedSwaps(ctx context.Context) error {
	for _, m := range s.ControlPlanes() {
		status := s.State(m).Status
		if !status.Busy && !status.PodsDrifted() || len(status.ControlPlane.Changes(s.Settings.ControlPlane())) == 0 {
			continue
		}
		status, err := s.Refresh(ctx, m)
		if err != nil {
			return err
		}
		if !status.PodsDrifted() || !status.KubeletActive {
			continue
		}
		s.env.Note(fmt.Sprintf("waiting up to %s for the control plane on %s, which an earlier apply was changing", restartTimeout, m.Config.Name))
		// If it stays down, the plan shows that.
		_ = wait.Until(ctx, restartTimeout, connect.ReadyInterval, func(ctx context.Context) error { return s.AskServer(ctx, m) })
		// Its new etcd may have started meanwhile.
		if _, err := s.Refresh(ctx, m); err != nil {
			return err
		}
	}
	return ctx.Err()
}
