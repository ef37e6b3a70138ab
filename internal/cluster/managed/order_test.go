package managed

import (
	"fmt"
	"testing"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/kube/addon"
)

func TestOtherAddonsFollowTheLoadBalancerController(t *testing.T) {
	const controller = "strake-load-balancer"
	file := &config.Cluster{}
	file.Addons = map[string]v1.Addon{"web": {After: []string{"db"}}}
	ordered, builtins := afterLoadBalancer(file, map[string]addon.Builtin{controller: {}, "karpenter": {}})
	got := fmt.Sprint(ordered.Addons["web"].After, builtins["karpenter"].After, builtins[controller].After, file.Addons["web"].After)
	if want := "[db strake-load-balancer] [strake-load-balancer] [] [db]"; got != want {
		t.Errorf("the orders are %s, want %s", got, want)
	}
}
