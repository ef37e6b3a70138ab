package observe

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/strake-k8s/strake/internal/cluster/connect"
	"github.com/strake-k8s/strake/internal/cluster/identity"
	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/cluster/source"
	"github.com/strake-k8s/strake/internal/node/host"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
	"github.com/strake-k8s/strake/internal/node/remote"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/release/bundle"
)

// mode is how a command takes a machine that it cannot read. One that has been set up and does not answer is always
// unreachable, which is no error.
type mode int

const (
	strict  mode = iota // any other cause is an error
	patient             // as strict, but an existing host that is new to the cluster is waited for
	lenient             // whatever the cause, the machine is unreachable
)

// examineHosts reads the machines for a plan, and checks all that stay before anything changes.
func (s *Session) examineHosts(ctx context.Context, mode mode) error {
	if err := s.observeHosts(ctx, mode); err != nil {
		return err
	}
	return s.CheckHosts(s.Staying()...)
}

// observeHosts reads every machine that has been set up, with one command each.
func (s *Session) observeHosts(ctx context.Context, mode mode) error {
	err := connect.Each(ctx, s.Machines(), func(ctx context.Context, m *model.Machine) error { return s.observeHost(ctx, m, mode) })
	if err != nil {
		return err
	}
	s.commit()
	s.NewMachinesHaveCgroupV1 = SharesCgroupV1(s.env.Definition)
	for _, m := range s.Machines() {
		v := s.State(m)
		if v.Facts == nil {
			continue
		}
		s.Containers = s.Containers || v.Facts.Container
		s.Bootstrapped = s.Bootstrapped || v.Status.Done
	}
	err = DescribeRelease(s.Snapshot)
	s.Settings = s.Snapshot.Settings
	return err
}

// DescribeRelease gives a snapshot whose hosts have been read its bundle's profile and kubeadm's settings.
func DescribeRelease(snapshot *model.Snapshot) (err error) {
	if err := source.Learn(snapshot.View()); err != nil {
		return err
	}
	if snapshot.Profile, err = bundle.Describe(snapshot.File); err != nil {
		return err
	}
	snapshot.Settings = kubeadm.NewSettings(snapshot.File, snapshot.Profile, snapshot.View().Traits())
	return nil
}

// SharesCgroupV1 reports whether the provider's machines share this computer's kernel, and that has cgroup v1.
func SharesCgroupV1(definition provider.Definition) bool {
	if !definition.Containers {
		return false
	}
	_, err := os.Stat("/sys/fs/cgroup/cgroup.controllers")
	return errors.Is(err, fs.ErrNotExist)
}

func (s *Session) observeHost(ctx context.Context, m *model.Machine, mode mode) error {
	machine := s.State(m).Instance
	// Nothing is done to a new machine before its host key is replaced, so there is nothing to read.
	if !s.env.Machines.HostKeyRotated(machine) {
		return nil
	}
	newHost := machine.Token == "" && s.ExistingHosts
	var err error
	switch {
	case machine.Status == provider.Stopped:
		err = model.ErrStopped
	case newHost && mode == patient:
		err = s.awaitNewHost(ctx, m)
	}
	if err == nil {
		err = s.Read(ctx, m)
	}
	if err == nil || newHost || ctx.Err() != nil {
		return err
	}
	// A machine that answers as someone else can be given up, but never worked on.
	_, wrongKey := errors.AsType[*remote.HostKeyError](err)
	_, foreign := errors.AsType[foreignHostError](err)
	if mode != lenient && !isUnreachable(err) && (!wrongKey && !foreign || !s.IsOutgoing(m)) {
		return err
	}
	s.Update(m, func(v *model.State) { v.Unreachable = err })
	return nil
}

func (s *Session) awaitNewHost(ctx context.Context, m *model.Machine) error {
	_, err := s.Connect(ctx, m)
	if !isUnreachable(err) {
		return err
	}
	s.env.Note(fmt.Sprintf("waiting up to %s for %s: %v", m.Config.Liveness.Timeout, m.Config.Name, err))
	if _, err := s.env.Machines.Await(ctx, nil, m.Config, s.State(m).Instance); err != nil {
		return fmt.Errorf("%s: %w", model.HostAddress(m.Config.Name), err)
	}
	return nil
}

// refuseLostHosts returns identity.ErrNoState if there is no state and an existing host says that it is this cluster's. Only
// the hosts themselves can tell.
func (s *Session) refuseLostHosts(ctx context.Context) error {
	if s.HasState || !s.ExistingHosts {
		return nil
	}
	return s.observeHosts(ctx, strict)
}

func isUnreachable(err error) bool {
	_, unreachable := errors.AsType[*remote.UnreachableError](err)
	_, lost := errors.AsType[*remote.LostError](err)
	return unreachable || lost || errors.Is(err, model.ErrStopped)
}

// ReadHost returns a machine's facts and what kubeadm left on it, and keeps neither.
func (s *Session) ReadHost(ctx context.Context, m *model.Machine) (*host.Facts, kubeadm.Status, error) {
	conn, err := s.Connect(ctx, m)
	if err != nil {
		return nil, kubeadm.Status{}, err
	}
	return conn.Observe(ctx, m.Config, s.State(m).Instance.Disks)
}

// Read learns a machine's facts, its address and what kubeadm left on it. It learns nothing of another cluster's.
func (s *Session) Read(ctx context.Context, m *model.Machine) error {
	before := s.State(m)
	if err := s.ReadAnyHost(ctx, m); err != nil {
		return err
	}
	err := s.refuseForeignHost(m)
	if err != nil {
		s.Update(m, func(v *model.State) { *v = before })
	} else if s.State(m).Facts.Owner != (host.Owner{}) && !s.IsOurs(m) {
		// A plan refuses the host by its mark, or lets it go untouched.
		s.Update(m, func(v *model.State) { v.Status = kubeadm.Status{} })
	}
	return err
}

// ReadAnyHost is Read for a host of whatever cluster.
func (s *Session) ReadAnyHost(ctx context.Context, m *model.Machine) error {
	before := s.State(m)
	facts, status, err := s.ReadHost(ctx, m)
	if err != nil {
		return err
	}
	address := before.Address
	if !s.IsOutgoing(m) {
		if address, err = host.NodeAddress(m.Config, before.Instance, s.File.Network.CIDR, facts); err != nil {
			return fmt.Errorf("%s: %w", model.HostAddress(m.Config.Name), err)
		}
	}
	s.Update(m, func(v *model.State) { v.Facts, v.Address, v.Unreachable, v.Status = facts, address, nil, status })
	return nil
}

// foreignHostError is that of a host which belongs to another cluster of the same name.
type foreignHostError struct{ error }

func (e foreignHostError) Unwrap() error { return e.error }

func (s *Session) refuseForeignHost(m *model.Machine) error {
	owner, found := s.State(m).Facts.Owner, "the host "+m.Config.Name
	switch {
	case owner.Cluster != s.File.Name || s.HasOurID(m):
		return nil
	// The plan's check of hosts tells the user to keep the node's name.
	case s.HasState && owner.ID == "" && owner.Node != m.Config.Name:
		return nil
	case !s.HasState:
		return foreignHostError{fmt.Errorf("%w: found %s. %s", identity.ErrNoState, found, identity.IfYours)}
	}
	return foreignHostError{s.env.Identity.OutOfDate(found, owner.ID)}
}

// CheckHosts raises every objection to the machines that have been read.
func (s *Session) CheckHosts(machines ...*model.Machine) error {
	var candidates []host.Candidate
	var errs []error
	for _, m := range machines {
		v := s.State(m)
		if v.Facts == nil {
			continue
		}
		candidates = append(candidates, host.Candidate{Node: m.Config, Facts: v.Facts, Address: v.Address})
		// A wrong clock, which may be this computer's, must not keep a running cluster from being repaired.
		if problem := v.Facts.ClockProblem(); problem != "" && !s.Bootstrapped && !s.IsOurs(m) {
			errs = append(errs, fmt.Errorf("%s: %s", m.Config.Name, problem))
		}
		if s.File.Shares(v.Address) {
			errs = append(errs, fmt.Errorf("%s has the address %s, which the file gives to the API or to Services: choose addresses that nothing uses", m.Config.Name, v.Address))
		}
		if err := s.env.Bundles.Covers(v.Facts.System+"-"+v.Facts.Release, v.Facts.Arch); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", m.Config.Name, err))
		}
	}
	return errors.Join(append(errs, host.Check(s.File, candidates))...)
}
