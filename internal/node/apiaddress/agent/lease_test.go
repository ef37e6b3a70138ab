package agent

import (
	"context"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/node/apiclient"
	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/testenv/cplane"
)

func TestTheLeasePassesOnlyOnceItIsReleasedOrHasStoodStill(t *testing.T) {
	ctx, plane := t.Context(), cplane.Start(t)
	admin, err := kube.ConnectTo(plane.Config)
	testenv.Must(t, err)
	testenv.Must(t, admin.Grant(ctx, kube.AddressAgent))
	api, err := apiclient.WithCA(plane.CA(), string(kube.AddressAgent), plane.Config.Host)
	testenv.Must(t, err)
	a, b := &candidate{node: "a"}, &candidate{node: "b"}
	// The rights take a moment to count.
	plane.APIServer.Await(t, func(context.Context) error { return write(ctx, api, lease{}, "") })
	check := func(when string, c *candidate, want bool) {
		t.Helper()
		if held, err := c.try(ctx, api); err != nil || held != want {
			t.Fatalf("%s, %s holds it: %t, %v", when, c.node, held, err)
		}
	}
	age := func(c *candidate) { c.seen = c.seen.Add(-leaseDuration) }
	check("while it is free", a, true)
	check("while the other has it", b, false)
	age(b)
	check("at its renewal", a, true)
	check("after a renewal", b, false)
	age(b)
	check("once it has stood still", b, true)
	check("once it has passed", a, false)

	testenv.Must(t, a.release(ctx, api))
	check("after releasing what it did not have", a, false)
	testenv.Must(t, b.release(ctx, api))
	check("after a release", a, true)

	check("before it is deleted", b, false)
	testenv.Must(t, admin.CoordinationV1().Leases("kube-system").Delete(ctx, leaseName, metav1.DeleteOptions{}))
	check("while the holder of a deleted Lease may have the address", b, false)
	age(b)
	check("after that", b, true)
}
