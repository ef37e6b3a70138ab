package local

import (
	"fmt"
	"os"
	"testing"

	"github.com/strake-k8s/strake/internal/provider"
)

func TestListFollowsMachinesAndTheFile(t *testing.T) {
	c := newComputer(t)
	lists := func(want string) {
		t.Helper()
		clusters, err := list()
		c.must(err)
		equal(t, "the list", fmt.Sprint(clusters), want)
	}
	lists("[]")
	r := c.begin("demo", "pools: {p: {nodes: {a: {}, b: {}}}}")
	r.cluster.Path = "/old/cluster.yaml"
	r.apply()
	lists("[{demo running 2 2 /old/cluster.yaml /old}]")

	r.cluster.Path = "/new/dev.yaml"
	c.must(recordFile(t.Context(), provider.Env{Cluster: r.cluster, Owner: r.owner}))
	c.must(r.Stop(t.Context(), nil, r.find("a")))
	lists("[{demo degraded 2 1 /new/dev.yaml /new}]")
	c.must(r.Stop(t.Context(), nil, r.find("b")))
	lists("[{demo stopped 2 0 /new/dev.yaml /new}]")

	second := c.openAs(&provider.Owner{ID: "second"}, "demo", oneNode)
	foreign := second.owner.Census().Foreign
	equal(t, "the folder that has the name", foreign[len(foreign)-1].Folder, "/new")

	record := c.read(r.networkFile())
	c.must(os.WriteFile(r.networkFile(), []byte("{"), 0o600))
	lists("[{demo damaged 2 0  }]")
	c.must(os.WriteFile(r.networkFile(), []byte(record), 0o600))
	r.destroy()
	lists("[]")
}
