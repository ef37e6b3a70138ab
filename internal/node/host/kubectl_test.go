package host

import (
	"testing"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/testenv"
)

func TestRootGetsAKubeconfigUnlessItHasOne(t *testing.T) {
	const path = "/root/.kube/config"
	w := kubernetesMachine(t)
	w.Sh("rm -rf /root/.kube")
	w.apply()
	w.gone(path)

	w.spec.Node.Role = v1.RoleControlPlane
	w.repair("kubectl/n1")
	contains(t, w.Read(path), "--kubeconfig=/etc/kubernetes/admin.conf")
	w.Sh("rm " + path)
	w.repair(path + " is gone")
	testenv.Must(t, Clean(t.Context(), nil, w))
	w.gone("/root/.kube")

	w.Write(path, "theirs")
	w.apply()
	testenv.Must(t, Clean(t.Context(), nil, w))
	w.holds(path, "theirs")
}
