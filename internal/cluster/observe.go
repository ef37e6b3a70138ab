package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/strake-k8s/strake/internal/cluster/connect"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/kube/addon"
	"github.com/strake-k8s/strake/internal/node"
	"github.com/strake-k8s/strake/internal/node/host"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
	"github.com/strake-k8s/strake/internal/node/remote"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/release/bundle"
)

var errStopped = errors.New("it is stopped")

// world is what was observed. The planner compares it, and the steps of its plan keep it current.
type world struct {
	*Cluster

	members []*member
	// followed are the few members that others have to know of. Steps look among these, so none costs more in a large cluster.
	followed []*member
	// volumes are the data disks that the provider made, by node.
	volumes map[string][]provider.Volume
	// endpoint and outputs are those of the provider's observation.
	endpoint string
	outputs  json.RawMessage
	// founded says that kubeadm has made this cluster, by the state or by a node.
	founded bool
	// known says that there was state before this command.
	known bool
	// newMachinesHaveCgroupV1 is set where that is known before they exist.
	newMachinesHaveCgroupV1 bool
	// cgroupJudged has the *site of each machine whose cgroup v1 has been checked against the file and reported.
	cgroupJudged sync.Map

	profile  bundle.Profile
	settings *kubeadm.Settings
	addons   *addon.Set

	// api is nil if the API was not asked, or with apiErr if it did not answer.
	api    *apiView
	apiErr error

	prober prober

	clientMu sync.Mutex
	client   connect.API
}

// observeMachines lists the machines, and contacts none.
func (c *Cluster) observeMachines(ctx context.Context, replace []string) (*world, error) {
	return c.observeFor(ctx, provider.Request{Replace: replace})
}

func (c *Cluster) observeFor(ctx context.Context, request provider.Request) (*world, error) {
	if err := c.needMachines(); err != nil {
		return nil, err
	}
	seen, err := c.list(ctx, listingOf(c.provider, request))
	if err != nil {
		return nil, err
	}
	return c.newWorld(seen, request.Replace)
}

// observeToFit is observeMachines for a command that makes the machines fit the file.
func (c *Cluster) observeToFit(ctx context.Context, replace []string) (*world, error) {
	w, err := c.observeMachines(ctx, replace)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(c.refuseForeign(), w.refuseStaleState()); err != nil {
		return nil, err
	}
	for _, m := range w.members {
		if m.refusal != nil {
			return nil, m.refusal
		}
	}
	return w, nil
}

func (c *Cluster) newWorld(seen provider.Observation, replace []string) (*world, error) {
	members, err := c.match(seen.Machines, replace)
	if err != nil {
		return nil, err
	}
	record, known := c.record()
	w := &world{Cluster: c, founded: record.Founded, known: known, volumes: volumesByNode(seen.Volumes)}
	w.endpoint, w.outputs = seen.Endpoint, seen.Outputs
	w.setMembers(members)
	c.access.UseBastions(w.gate)
	return w, nil
}

// gate returns the member that a bastion's address names, with the machine to jump through: while it has two, the new
// one as soon as that has been entered. The machine has no ID if there is none yet.
func (w *world) gate(address string) (node config.Node, machine provider.Machine, ok bool) {
	m := w.member(address)
	if m == nil || w.Provider.Adopts {
		return node, machine, false
	}
	for _, s := range m.sites() {
		if v := s.get(); v.exists() && (machine.ID == "" || w.machines.HostKeyRotated(v.machine)) {
			machine = v.machine
		}
	}
	return m.Node, machine, true
}

// gateOf returns the member through which a node is reached, or nil.
func (w *world) gateOf(node config.Node) *member {
	if node.SSH.Bastion == nil || w.Provider.Adopts {
		return nil
	}
	return w.member(node.SSH.Bastion.Address)
}

func (w *world) setMembers(members []*member) {
	w.members = members
	w.followed = filter(members, func(m *member) bool { return isFollowed(m.Node) || m.hasOutgoingControlPlane() })
}

// sites returns the machines that exist and may be contacted, those that stay first.
func (w *world) sites() []*site { return sitesOf(w.members) }

func sitesOf(members []*member) []*site {
	var staying, outgoing []*site
	for _, m := range members {
		if m.managed() {
			staying = append(staying, m.site)
		}
		if !m.Skipped() {
			outgoing = append(outgoing, m.outgoing...)
		}
	}
	return filter(append(staying, outgoing...), func(s *site) bool { return s.get().exists() })
}

// staying returns those of sites that the file still wants.
func (w *world) staying() []*site {
	return slices.DeleteFunc(w.sites(), w.isOutgoing)
}

// manner is how a command takes a machine that it cannot read. One that has been set up and does not answer is always
// away, which is no error.
type manner int

const (
	strict  manner = iota // any other cause is an error
	patient               // as strict, but an existing host that is new to the cluster is waited for
	lenient               // whatever the cause, the machine is away
)

// observeHosts reads every machine that has been set up, with one command each.
func (w *world) observeHosts(ctx context.Context, how manner) error {
	err := each(ctx, w.sites(), func(ctx context.Context, s *site) error { return w.observeHost(ctx, s, how) })
	if err != nil {
		return err
	}
	containers := w.Provider.Containers
	w.newMachinesHaveCgroupV1 = w.lendsCgroupV1()
	for _, s := range w.sites() {
		v := s.get()
		if v.facts == nil {
			continue
		}
		containers = containers || v.facts.Container
		w.founded = w.founded || v.status.Done
	}
	if w.profile, err = w.describeBundle(); err != nil {
		return err
	}
	w.settings = kubeadm.NewSettings(w.File, w.profile, containers)
	return nil
}

func (w *world) observeHost(ctx context.Context, s *site, how manner) error {
	machine := s.get().machine
	// Nothing is done to a new machine before its host key is replaced, so there is nothing to read.
	if !w.machines.HostKeyRotated(machine) {
		return nil
	}
	stranger := machine.Token == "" && w.Provider.Adopts
	var err error
	switch {
	case machine.Status == provider.Stopped:
		err = errStopped
	case stranger && how == patient:
		err = w.awaitStranger(ctx, s)
	}
	if err == nil {
		err = w.read(ctx, s)
	}
	if err == nil || stranger || ctx.Err() != nil {
		return err
	}
	// A machine that answers as someone else can be given up, but never worked on.
	_, wrongKey := errors.AsType[*remote.HostKeyError](err)
	_, foreign := errors.AsType[foreignHostError](err)
	if how != lenient && !isAbsence(err) && (!wrongKey && !foreign || !w.isOutgoing(s)) {
		return err
	}
	s.set(func(v *view) { v.away = err })
	return nil
}

// note tells the user something outside a plan's steps, if there is a user to tell.
func (w *world) note(text string) {
	if w.Note != nil {
		w.Note(text)
	}
}

func (w *world) awaitStranger(ctx context.Context, s *site) error {
	_, err := w.connect(ctx, s)
	if !isAbsence(err) {
		return err
	}
	w.note(fmt.Sprintf("waiting up to %s for %s: %v", s.node.Liveness.Timeout, s.node.Name, err))
	if _, err := w.machines.Await(ctx, nil, s.node, s.get().machine); err != nil {
		return fmt.Errorf("%s: %w", hostAddress(s.node.Name), err)
	}
	return nil
}

// refuseLostHosts returns errNoState if there is no state and an existing host says that it is this cluster's. Only
// the hosts themselves can tell.
func (w *world) refuseLostHosts(ctx context.Context) error {
	if w.known || !w.Provider.Adopts {
		return nil
	}
	return w.observeHosts(ctx, strict)
}

func isAbsence(err error) bool {
	_, unreachable := errors.AsType[*remote.UnreachableError](err)
	_, lost := errors.AsType[*remote.LostError](err)
	return unreachable || lost || errors.Is(err, errStopped)
}

func (w *world) isOutgoing(s *site) bool {
	m := w.member(s.node.Name)
	return m != nil && slices.Contains(m.outgoing, s)
}

// member returns the member of that name, or nil.
func (w *world) member(name string) *member {
	i, found := slices.BinarySearchFunc(w.members, name, func(m *member, name string) int { return strings.Compare(m.Name, name) })
	if !found {
		return nil
	}
	return w.members[i]
}

func (w *world) connect(ctx context.Context, s *site) (node.Node, error) {
	return w.machines.Connect(ctx, s.node, s.get().machine)
}

func (w *world) gather(ctx context.Context, s *site) (*host.Facts, kubeadm.Status, error) {
	conn, err := w.connect(ctx, s)
	if err != nil {
		return nil, kubeadm.Status{}, err
	}
	return conn.Observe(ctx, s.node, s.get().machine.Disks)
}

// read learns a machine's facts, its address and what kubeadm left on it. It learns nothing of another cluster's.
func (w *world) read(ctx context.Context, s *site) error {
	before := s.get()
	if err := w.readAnyHost(ctx, s); err != nil {
		return err
	}
	err := w.refuseForeignHost(s)
	if err != nil {
		s.set(func(v *view) { *v = before })
	} else if s.get().facts.Owner != (host.Owner{}) && !w.claims(s) {
		// A plan refuses the host by its mark, or lets it go untouched.
		s.set(func(v *view) { v.status = kubeadm.Status{} })
	}
	return err
}

func (w *world) readAnyHost(ctx context.Context, s *site) error {
	before := s.get()
	facts, status, err := w.gather(ctx, s)
	if err != nil {
		return err
	}
	address := before.address
	if !w.isOutgoing(s) {
		if address, err = host.NodeAddress(s.node, before.machine, w.File.Network.CIDR, facts); err != nil {
			return fmt.Errorf("%s: %w", hostAddress(s.node.Name), err)
		}
	}
	s.set(func(v *view) { v.facts, v.address, v.away, v.status = facts, address, nil, status })
	return nil
}
