package upcloud

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/upcloud/client"
)

const (
	// largestNewRoot is the most GiB that a server can be created with. A larger root disk is grown afterwards.
	largestNewRoot = 1024
	// shutdownSeconds is how long a guest gets before its power is cut.
	shutdownSeconds = 120
)

// title is what the control panel shows. It has the cluster's name in front.
func (u *upcloud) title(name string) string {
	return u.Cluster.Name + "-" + strings.TrimPrefix(name, u.Cluster.Name+"-")
}

// serverOf returns a node's server. Of two, which an unfinished replacement leaves, it is the one that fits.
func (u *upcloud) serverOf(name string) (found *server) {
	node := u.node(name)
	for _, s := range u.servers {
		if s.label(nodeLabel) == name && (found == nil || len(u.immutableFields(s, node)) == 0) {
			found = s
		}
	}
	return found
}

func (u *upcloud) Create(ctx context.Context, step *engine.Step, node config.Node, boot provider.Boot) (provider.Machine, error) {
	s, err := u.obtainServer(ctx, step, node, boot)
	if err != nil {
		return provider.Machine{}, err
	}
	return u.fitServer(ctx, step, node, s)
}

// obtainServer returns the step's server once UpCloud has finished making it, which is all that createsAtOnce bounds.
func (u *upcloud) obtainServer(ctx context.Context, step *engine.Step, node config.Node, boot provider.Boot) (*server, error) {
	if err := u.creating.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer u.creating.Release(1)
	s := &server{Server: client.Server{UUID: u.createdWith(step.Token)}}
	if s.UUID == "" {
		request, err := u.newServer(ctx, step.Token, node, boot)
		if err != nil {
			return nil, engine.NothingMade{Err: err}
		}
		s.Server, err = create(ctx, u, step, step.Token, u.api.Servers, func(ctx context.Context) (client.Server, error) {
			return u.api.CreateServer(ctx, request)
		})
		if err != nil {
			return nil, err
		}
	}
	return s, u.awaitIdle(ctx, step, s)
}

func (u *upcloud) createdWith(token string) string {
	u.mu.Lock()
	defer u.mu.Unlock()
	for uuid, s := range u.servers {
		if s.label(tokenLabel) == token {
			return uuid
		}
	}
	return ""
}

func (u *upcloud) newServer(ctx context.Context, token string, node config.Node, boot provider.Boot) (r client.NewServer, err error) {
	offers, err := u.offers(ctx)
	if err != nil {
		return r, err
	}
	template, err := offers.template(node.Image)
	if err != nil {
		return r, err
	}
	data, err := userData(node, boot, token)
	if err != nil {
		return r, err
	}
	size := customSize(node.Machine)
	r = client.NewServer{
		// The CSI driver finds a Node's server by its hostname.
		Zone: u.settings.Zone, Hostname: node.Name, Title: u.title(node.Name),
		Plan: cmp.Or(node.Machine.Type, client.CustomPlan), Cores: int(size.Cores), Memory: int(size.Memory),
		Metadata: client.Yes, Firewall: firewallSwitch(u.settings), PasswordDelivery: "none", UserData: string(data),
		Group: u.groupUUID(node),
	}
	r.Labels.Labels = u.relabel(nil, marks{
		tokenLabel: token, nodeLabel: node.Name, poolLabel: node.Pool, roleLabel: string(node.Role),
		imageLabel: node.Image, templateLabel: template.UUID, userLabel: node.SSH.User, userDataLabel: provider.Digest(node.UserData),
		protectLabel: yesOrNone(node.Protected()), unbootedLabel: client.Yes,
	}, node.Tags)
	r.Login.Username, r.Login.CreatePassword, r.Login.Keys.List = node.SSH.User, client.No, []string{strings.TrimSpace(boot.AuthorizedKey)}
	withholdBoot(&r, u.networkUUID())
	r.Storage.Devices = []client.NewDevice{{
		Action: "clone", Storage: template.UUID, Title: r.Title + "-root",
		Encrypted: encryption(u.settings.RootDisk.Encrypted),
		Size:      int(min(offers.rootSize(node.Machine, template), max(largestNewRoot, template.Size))),
		Labels:    u.relabel(nil, marks{tokenLabel: token, nodeLabel: node.Name, serverLabel: token}, node.Tags),
	}}
	return r, nil
}

// Update works from the server as it is now, so it also finishes one whose creation or last change was cut off.
func (u *upcloud) Update(ctx context.Context, step *engine.Step, node config.Node, m provider.Machine) (provider.Machine, error) {
	s := &server{Server: client.Server{UUID: m.ID}}
	if err := u.awaitIdle(ctx, step, s); err != nil {
		return m, err
	}
	return u.fitServer(ctx, step, node, s)
}

func (u *upcloud) fitServer(ctx context.Context, step *engine.Step, node config.Node, s *server) (m provider.Machine, err error) {
	if err := u.setRules(ctx, step, s, rulesOf(u.Cluster, node)); err != nil {
		return m, err
	}
	if s.unbooted() {
		if err := u.allowBoot(ctx, step, s); err != nil {
			return m, err
		}
	}
	// A server is placed as it starts.
	if err := u.regroup(ctx, step, s, node); err != nil {
		return m, err
	}
	disks, err := u.fitHardware(ctx, step, s, node)
	if err != nil {
		return m, err
	}
	if err := u.retry(ctx, step, func(ctx context.Context) error {
		return u.changeServer(ctx, s, client.ServerChange{Firewall: firewallSwitch(u.settings)}, func(have client.Labels) client.Labels {
			return u.relabel(have, marks{poolLabel: node.Pool, imageLabel: provider.WantedImage(node, have.Get(imageLabel))}, node.Tags)
		})
	}); err != nil {
		return m, err
	}
	if err := u.power(ctx, step, s, client.Started); err != nil {
		return m, err
	}
	u.mu.Lock()
	u.servers[s.UUID] = s
	u.mu.Unlock()
	return s.machine(disks), u.rebalance(ctx, step, node.Name)
}

func (u *upcloud) setRules(ctx context.Context, step *engine.Step, s *server, rules []client.Rule) error {
	return u.retry(ctx, step, func(ctx context.Context) error {
		have, err := u.api.Rules(ctx, s.UUID)
		if err != nil || len(ruleFields(have, rules)) == 0 {
			return err
		}
		return u.api.SetRules(ctx, s.UUID, rules)
	})
}

// fitHardware leaves the server stopped if it had to be.
func (u *upcloud) fitHardware(ctx context.Context, step *engine.Step, s *server, node config.Node) ([]client.Storage, error) {
	storages, err := u.readDisks(ctx, step, s)
	if err != nil {
		return nil, err
	}
	have := s.disks(storages)
	resize := len(sizeFields(s, node)) > 0
	stop := resize
	for name, storage := range have {
		stop = stop || s.needsStop(node, name, storage)
	}
	if stop {
		if err := u.power(ctx, step, s, client.Stopped); err != nil {
			return nil, err
		}
	}
	if resize {
		size := customSize(node.Machine)
		change := client.ServerChange{Plan: cmp.Or(node.Machine.Type, client.CustomPlan), Cores: size.Cores, Memory: size.Memory}
		if err := u.retry(ctx, step, func(ctx context.Context) error { return u.api.ChangeServer(ctx, s.UUID, change) }); err != nil {
			return nil, err
		}
	}
	return u.fitDisks(ctx, step, s, node, have)
}

// changeServer sends change with the server's labels as edit leaves them, unless labels and firewall are right already.
// The API replaces all labels at once, so they are read just before, by one step at a time.
func (u *upcloud) changeServer(ctx context.Context, s *server, change client.ServerChange, edit func(client.Labels) client.Labels) error {
	u.mu.Lock()
	lock := cmp.Or(u.labelling[s.UUID], new(sync.Mutex))
	u.labelling[s.UUID] = lock
	u.mu.Unlock()
	lock.Lock()
	defer lock.Unlock()
	if err := u.refresh(ctx, s); err != nil {
		return err
	}
	change.Labels.Labels = edit(s.Labels.Labels)
	if s.Firewall == cmp.Or(change.Firewall, s.Firewall) && sameLabels(s.Labels.Labels, change.Labels.Labels) {
		return nil
	}
	return u.api.ChangeServer(ctx, s.UUID, change)
}

func (u *upcloud) markServer(ctx context.Context, uuid string, own marks) error {
	s := &server{Server: client.Server{UUID: uuid}}
	return u.changeServer(ctx, s, client.ServerChange{}, func(have client.Labels) client.Labels { return withMarks(have, own) })
}

func (u *upcloud) Protect(ctx context.Context, m provider.Machine, protected bool) error {
	return u.retry(ctx, nil, func(ctx context.Context) error {
		return u.markServer(ctx, m.ID, marks{protectLabel: yesOrNone(protected)})
	})
}

// refresh reads the server again, and says what to wait for unless it is started or stopped.
func (u *upcloud) refresh(ctx context.Context, s *server) error {
	now, err := u.api.Server(ctx, s.UUID)
	if err != nil {
		return err
	}
	switch s.Server = now; s.State {
	case client.Started, client.Stopped:
		return nil
	case client.Faulty:
		return fmt.Errorf("UpCloud reports a fault in the server %s, and allows no change until it has repaired that: "+
			"apply again later, or ask its support", s.UUID)
	default:
		return pending(fmt.Sprintf("UpCloud has the server %s in %s", s.UUID, s.State))
	}
}

func (u *upcloud) awaitIdle(ctx context.Context, step *engine.Step, s *server) error {
	return u.retry(ctx, step, func(ctx context.Context) error { return u.refresh(ctx, s) })
}

// until brings a server to the state that done tests for. It reads the server first, and repeats act only if the outcome of
// the last one is unknown.
func (u *upcloud) until(ctx context.Context, step *engine.Step, s *server, done func() bool, act func(context.Context) error) error {
	taken := false
	return u.retry(ctx, step, func(ctx context.Context) error {
		if err := u.refresh(ctx, s); err != nil || done() {
			return err
		}
		if !taken {
			if err := act(ctx); err != nil {
				return err
			}
			taken = true
			if err := u.refresh(ctx, s); err != nil || done() {
				return err
			}
		}
		return pending(fmt.Sprintf("the server %s is still %s", s.UUID, s.State))
	})
}

func (u *upcloud) power(ctx context.Context, step *engine.Step, s *server, state string) error {
	return u.until(ctx, step, s, func() bool { return s.State == state }, func(ctx context.Context) error {
		if state == client.Started {
			return u.api.StartServer(ctx, s.UUID)
		}
		return u.api.StopServer(ctx, s.UUID, client.Stop{Type: "soft", Timeout: shutdownSeconds})
	})
}

func (u *upcloud) Start(ctx context.Context, step *engine.Step, m provider.Machine) (provider.Machine, error) {
	s := &server{Server: client.Server{UUID: m.ID}}
	if err := u.awaitIdle(ctx, step, s); err != nil {
		return m, err
	}
	if s.unbooted() {
		// Its node may have left the file, so it gets the rules that every node has. Update adds the rest.
		if err := u.setRules(ctx, step, s, rulesOf(u.Cluster, config.Node{})); err != nil {
			return m, err
		}
		if err := u.allowBoot(ctx, step, s); err != nil {
			return m, err
		}
	}
	err := u.power(ctx, step, s, client.Started)
	m.Status, m.Address = provider.Running, cmp.Or(s.address(client.Public), m.Address)
	return m, err
}

func (u *upcloud) Stop(ctx context.Context, step *engine.Step, m provider.Machine) error {
	return u.power(ctx, step, &server{Server: client.Server{UUID: m.ID}}, client.Stopped)
}

func (u *upcloud) Delete(ctx context.Context, step *engine.Step, m provider.Machine, request provider.Request) error {
	u.mu.Lock()
	s := &server{Server: client.Server{UUID: m.ID}}
	if seen := u.servers[m.ID]; seen != nil {
		s.Server = seen.Server
	}
	delete(u.servers, m.ID)
	u.mu.Unlock()
	if !request.Destroy {
		if err := u.rebalance(ctx, step, m.Node); err != nil {
			return err
		}
	}
	if err := u.power(ctx, step, s, client.Stopped); err != nil && !client.NotFound(err) {
		return err
	}
	disks, err := u.readDisks(ctx, step, s)
	if err != nil {
		return err
	}
	if err := u.markKept(ctx, step, disks); err != nil {
		return err
	}
	if err := u.retry(ctx, step, func(ctx context.Context) error { return u.api.DeleteServer(ctx, s.UUID) }); err != nil {
		return err
	}
	for _, storage := range disks {
		if !u.retention(storage).OutlivesMachine() {
			if err := u.deleteDisk(ctx, step, storage); err != nil {
				return err
			}
		}
	}
	return nil
}
