package host

import (
	diagnose "github.com/strake-k8s/strake/internal/node/diagnose/agent"
	"github.com/strake-k8s/strake/internal/node/rpc"
)

// kubectlPart gives root a kubeconfig on a control plane. That is none of the part's Files, which would displace root's own.
func kubectlPart(s Spec, _ *Facts) Part {
	return Part{
		Address:  s.at("kubectl"),
		Setup:    steps(diagnose.SetKubeconfig.With(rpc.None{})),
		Verify:   steps(diagnose.CheckKubeconfig.With(rpc.None{})),
		Teardown: steps(diagnose.RemoveKubeconfig.With(rpc.None{})),
	}
}
