// Package clusters stands real Kubernetes behind simulated managed clusters: an API server alone, or a whole cluster
// that Strake's local provider makes.
package clusters

import (
	"context"
	"errors"
	"os/exec"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/strake-k8s/strake/internal/sandbox"
	"github.com/strake-k8s/strake/internal/sandbox/converge"
	"github.com/strake-k8s/strake/internal/sandbox/loopback"
)

// Strake returns a run of a strake that has the local provider.
type Strake func(ctx context.Context, args ...string) *exec.Cmd

// Set is the sandbox.Clusters of one sandbox.
type Set struct {
	all            *converge.Set[sandbox.Cluster, *cluster]
	authenticators sync.Map
}

type authenticator func(token string) (sandbox.User, bool)

// New returns an empty set, which tells report of what fails in the background. With a nil strake, each cluster is an
// API server alone. Otherwise those with workers keep their machines under folder.
func New(ctx context.Context, strake Strake, folder string, report func(error)) *Set {
	s := &Set{}
	s.all = converge.New[sandbox.Cluster](ctx, func(id string) *cluster {
		return &cluster{whole: whole{strake: strake, parent: folder}, authenticate: func(token string) (sandbox.User, bool) {
			if authenticate, found := s.authenticators.Load(id); found {
				return authenticate.(authenticator)(token)
			}
			return sandbox.User{}, false
		}}
	}, report)
	return s
}

// Set starts a cluster, or changes it.
func (s *Set) Set(want sandbox.Cluster) {
	// Functions cannot be compared, so with its own a cluster would never count as unchanged.
	if authenticate := want.Authenticate; authenticate != nil {
		s.authenticators.Store(want.ID, authenticator(authenticate))
	}
	want.Authenticate = nil
	s.all.Put(want.ID, want)
}

// Remove deletes a cluster.
func (s *Set) Remove(id string) { s.all.Remove(id) }

// Close deletes all clusters.
func (s *Set) Close() error { return s.all.Close() }

// Access returns the way into a cluster that is as it was last set.
func (s *Set) Access(id string) (sandbox.Access, error) {
	c, found, err := s.all.Get(id)
	if !found {
		return sandbox.Access{}, errors.New("the sandbox has no cluster " + id)
	}
	if err != nil {
		return sandbox.Access{}, err
	}
	return *c.access.Load(), nil
}

// cluster is a full cluster or an API server alone, depending on its first request.
type cluster struct {
	whole        whole
	alone        apiServer
	access       atomic.Pointer[sandbox.Access]
	authenticate authenticator
}

func (c *cluster) Become(ctx context.Context, want sandbox.Cluster) error {
	if c.whole.folder != "" || c.alone.folder == "" && c.whole.strake != nil && len(want.Workers) > 0 {
		err := c.whole.become(ctx, want)
		c.access.Store(new(c.whole.access))
		return err
	}
	err := c.alone.become(ctx, want.Stopped, c.authenticate)
	c.access.Store(new(c.alone.access))
	return err
}

func (c *cluster) Remove(ctx context.Context) error {
	return errors.Join(c.alone.remove(), c.whole.remove(ctx))
}

// background keeps Ctrl-C from a program, and leaves none behind when the sandbox is killed.
func background() *syscall.SysProcAttr {
	attributes := loopback.DiesWithParent()
	attributes.Setpgid = true
	return attributes
}
