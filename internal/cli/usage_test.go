package cli_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/strake-k8s/strake/internal/testenv"
)

func TestCompletionOffersNodesAndChoices(t *testing.T) {
	_, p := newCloud(t)
	p.file(machines(2))
	for _, command := range []string{"ssh", "logs", "render kubeadm", "render user-data", "plan --replace", "apply --replace"} {
		p.run(0, "__complete "+command+" demo", "demo-a-1\ndemo-a-2\n")
	}
	p.run(0, "__complete render user-data a", "a\ndemo-a-1\n")
	p.run(0, "__complete ssh a", "a\ndemo-a-1\n")
	p.run(0, "__complete support demo-a-1 a", "a\ndemo-a-1\n")
	p.run(0, "__complete logs demo-a-1 k", "kubelet\n", "etcd\n")
	p.run(0, "__complete bundle create --system u", "ubuntu-24.04\n")
	p.run(0, "__complete apply --until h", "hosts\n")
	p.run(0, "__complete inventory -o y", "ini\nyaml\n")
	p.run(0, "__complete backup -o b", "ShellCompDirectiveDefault")
}

func TestCompletionFollowsAMovedPool(t *testing.T) {
	_, p := newCloud(t)
	p.file(machines(1))
	p.run(0, "apply --yes --until infrastructure")
	p.file("kubernetes: {install: false}\npools: {b: {count: 1}}")
	p.run(0, "state mv a b")
	p.run(0, "__complete ssh demo", "demo-a-1\n")
}

func TestHelpRefusesAnUnknownCommand(t *testing.T) {
	_, p := newCloud(t)
	p.run(0, "help state mv", "strake state mv")
	p.run(1, "help aply", `unknown command "aply"`, "apply")
}

func TestDoctorReadsTheState(t *testing.T) {
	_, p := newCloud(t)
	p.file(machines(1))
	p.run(0, "apply --yes --until infrastructure")
	p.run(0, "doctor", "state: ")
	testenv.Must(t, os.WriteFile(filepath.Join(p.dir, ".strake", "demo", "state.json"), []byte("{"), 0o600))
	p.run(1, "doctor", "the state is damaged")
}

func TestDoctorReportsABundleThatAPlanWouldRefuse(t *testing.T) {
	_, p := newCloud(t)
	p.file("kubernetes: {version: 1.37.2}\npools: {a: {role: control-plane, count: 1}}")
	t.Setenv("STRAKE_MIRROR", "")
	t.Setenv("STRAKE_BUNDLE_FROM", "packages")
	p.run(1, "doctor", "bundle: a plan would refuse it", "STRAKE_BUNDLE_FROM says")
	t.Setenv("STRAKE_BUNDLE_FROM", "")
	p.run(0, "doctor", "bundle: Kubernetes 1.37.2 from upstream")
	t.Setenv("STRAKE_MIRROR", "nonsense")
	p.run(1, "doctor", "STRAKE_MIRROR has no scheme")
}

func TestSSHSaysWhereACommandsFlagsGo(t *testing.T) {
	_, p := newCloud(t)
	p.run(1, "ssh demo-a-1 ls -l", "goes after --")
}
