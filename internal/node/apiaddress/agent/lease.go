package agent

import (
	"context"
	"net/http"
	"time"

	"github.com/strake-k8s/strake/internal/node/apiclient"
)

const (
	leasesPath = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"
	leaseName  = "strake-api-address"
	// leaseDuration is how long a Lease has to stay unchanged before another takes it.
	leaseDuration = 7 * time.Second
)

type lease struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Metadata   struct {
		Name            string `json:"name"`
		ResourceVersion string `json:"resourceVersion,omitempty"`
	} `json:"metadata"`
	Spec struct {
		HolderIdentity       string `json:"holderIdentity"`
		LeaseDurationSeconds int    `json:"leaseDurationSeconds"`
		RenewTime            string `json:"renewTime"`
	} `json:"spec"`
}

// candidate competes for the Lease. It compares no clocks: a Lease has run out once this node has seen the same version
// of it for its whole duration.
type candidate struct {
	node string
	// version is that of the Lease as it was last read, and seen is when that version was first read.
	version string
	seen    time.Time
}

// try takes or renews the Lease, and reports whether this node has it.
func (c *candidate) try(ctx context.Context, api *apiclient.Client) (bool, error) {
	current, err := apiclient.Get[lease](ctx, api, leasesPath+"/"+leaseName)
	missing := apiclient.Is(err, http.StatusNotFound)
	if err != nil && !missing {
		return false, err
	}
	// Whoever held a Lease that has been deleted may still have the address. The first Lease of all has had no holder.
	deleted := missing && !c.seen.IsZero()
	if version := current.Metadata.ResourceVersion; version != c.version {
		c.version, c.seen = version, time.Now()
	}
	if holder := current.Spec.HolderIdentity; (deleted || holder != "" && holder != c.node) && time.Since(c.seen) < leaseDuration {
		return false, nil
	}
	err = write(ctx, api, current, c.node)
	if apiclient.Is(err, http.StatusConflict) {
		return false, nil
	}
	return err == nil, err
}

// release lets another take the Lease at once, if this node has it.
func (c *candidate) release(ctx context.Context, api *apiclient.Client) error {
	current, err := apiclient.Get[lease](ctx, api, leasesPath+"/"+leaseName)
	if err != nil || current.Spec.HolderIdentity != c.node {
		return err
	}
	return write(ctx, api, current, "")
}

// write fails with a conflict if someone else has written the Lease since it was read.
func write(ctx context.Context, api *apiclient.Client, l lease, holder string) error {
	l.APIVersion, l.Kind, l.Metadata.Name = "coordination.k8s.io/v1", "Lease", leaseName
	l.Spec.HolderIdentity, l.Spec.LeaseDurationSeconds = holder, int(leaseDuration.Seconds())
	l.Spec.RenewTime = time.Now().UTC().Format("2006-01-02T15:04:05.000000Z")
	if l.Metadata.ResourceVersion == "" {
		return apiclient.Send(ctx, api, http.MethodPost, leasesPath, l)
	}
	return apiclient.Send(ctx, api, http.MethodPut, leasesPath+"/"+leaseName, l)
}
