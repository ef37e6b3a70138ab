package ec2

import (
	"encoding/json"
	"errors"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/strake-k8s/strake/internal/sandbox"
	"github.com/strake-k8s/strake/internal/sandbox/sandboxtest"
	"github.com/strake-k8s/strake/internal/testenv"
)

// survey is what boto3 finds in moto, in sorted lines of text.
type survey struct{ Instances, Volumes, Network, Balancers, State []string }

// moto is an independent opinion on whether requests and replies are well formed. Its addresses are never contacted.
func TestLifecycleOnMoto(t *testing.T) {
	t.Parallel()
	// The Python that has boto3 is beside the server.
	server, err := filepath.EvalSymlinks(testenv.Program(t, "moto_server"))
	testenv.Must(t, err)
	w := fixture{Fixture: sandboxtest.Start(t, sandbox.Options{}), t: t}
	w.Env = []string{
		"AWS_ACCESS_KEY_ID=testing", "AWS_SECRET_ACCESS_KEY=testing", "AWS_DEFAULT_REGION=" + region,
		"AWS_EC2_METADATA_DISABLED=true", "AWS_CONFIG_FILE=/dev/null", "AWS_SHARED_CREDENTIALS_FILE=/dev/null",
	}
	moto := testenv.Moto(t, append([]string{
		"MOTO_AMIS_PATH=../../../../bench/ec2/images.json", "MOTO_ENABLE_AMI_VALIDATION=true", "MOTO_EC2_ENABLE_INSTANCE_TYPE_VALIDATION=true",
		"MOTO_IAM_LOAD_MANAGED_POLICIES=true",
	}, w.Env...))
	w.Env = append(w.Env, "AWS_ENDPOINT_URL=http://"+moto)
	look := func(args ...string) (found survey) {
		t.Helper()
		python := exec.CommandContext(t.Context(), filepath.Join(filepath.Dir(server), "python"), append([]string{"testdata/survey.py"}, args...)...)
		python.Env, python.Stderr = w.Env, t.Output()
		output, err := python.Output()
		testenv.Must(t, errors.Join(err, json.Unmarshal(output, &found)))
		return found
	}
	empty := look("make-bucket")

	w.Write("cluster.yaml", balanced+w.inBucket("")+"defaults: {machine: {type: t3.medium}}\n")
	w.edit("n: {count: 1,", "n: {count: 1, machine: {cpu: 4, memory: 16Gi}, disks: {data: {size: 100Gi, encrypted: true, keep: false}},")
	w.apply()
	made := look()
	equal(t, made, survey{
		Instances: []string{"t-c-1 2x4096 eu-west-1a", "t-c-2 2x4096 eu-west-1b", "t-c-3 2x4096 eu-west-1a", "t-n-1 4x16384 eu-west-1a"},
		Volumes:   []string{"t-c-1 20", "t-c-2 20", "t-c-3 20", "t-n-1 100", "t-n-1 20"},
		Network: []string{
			"gateway t/internet", "group t/control-plane 6443", "group t/load-balancer/kubernetes-api 6443", "group t/load-balancer/web 443",
			"group t/nodes 22 30043 all", "group t/pool/n 30000", "routes t/public", "subnet 10.0.0.0/19", "subnet 10.0.32.0/19", "vpc 10.0.0.0/16",
		},
		Balancers: []string{"443 t-n-1", "6443 t-c-1 t-c-2 t-c-3"},
		State:     []string{"strake/t/state.json"},
	})

	w.edit("count: 1", "count: 3")
	w.apply()
	grown := look()
	equal(t, grown.Instances[4:], []string{"t-n-2 4x16384 eu-west-1b", "t-n-3 4x16384 eu-west-1a"})
	equal(t, grown.Balancers[0], "443 t-n-1 t-n-2 t-n-3")
	w.edit("n: {count: 3", "n: {count: 1")
	w.apply()
	equal(t, look(), made)

	w.Strake(0, "destroy --yes")
	equal(t, look(), empty)
}
