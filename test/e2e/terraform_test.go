//go:build cluster && linux

package e2e

import (
	"os"
	"os/exec"
	"testing"

	"github.com/strake-k8s/strake/internal/release/bundle"
	"github.com/strake-k8s/strake/internal/tfprovider/tofutest"
	"github.com/strake-k8s/strake/test/lab"
)

func TestOpenTofuBringsUpALocalCluster(t *testing.T) {
	c := example(t, "local.yaml")
	cache, err := bundle.CacheDir()
	c.must(err)
	_, err = lab.Output(exec.CommandContext(t.Context(), "go", "build", "-o", "../../bin/", "../../cmd/terraform-provider-strake"))
	c.must(err)
	home := tofutest.Install(t, "../../docs/terraform.md", "../../bin/terraform-provider-strake")
	m := tofutest.New(t, home, "strake", append(c.Command(t.Context()).Env, "STRAKE_CACHE_DIR="+cache))
	m.Write("main.tf", `
resource "strake_cluster" "main" {
  content   = file("`+c.Path("cluster.yaml")+`")
  directory = "`+c.Dir+`"
}
output "nodes" { value = join(" ", strake_cluster.main.nodes[*].name) }
output "kubeconfig" {
  value     = strake_cluster.main.kubeconfig
  sensitive = true
}
`)
	before := footprint(t.Context(), t)
	m.Applies("create machine/demo-control-1", `nodes = "demo-control-1 demo-workers-1 demo-workers-2"`)
	c.must(os.WriteFile(c.Path("kubeconfig"), []byte(m.Tofu(0, "output -raw kubeconfig")), 0o600))
	c.must(c.AwaitReady(t.Context(), []string{"demo-control-1", "demo-workers-1", "demo-workers-2"}))

	c.kubectl("label", "node", "demo-workers-1", "tier-")
	m.Applies("demo-workers-1", "tier", "1 changed")
	// The CLI shares the state.
	if drift := c.drift(); drift != "" {
		t.Fatalf("the CLI would change %s", drift)
	}

	m.Tofu(0, "destroy -auto-approve", "1 destroyed")
	if after := footprint(t.Context(), t); after != before {
		t.Errorf("before the cluster:\n%s\nafter tofu destroy:\n%s", before, after)
	}
}
