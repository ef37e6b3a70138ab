package eks

import (
	"bufio"
	"encoding/json"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/pkg/apis/clientauthentication/v1beta1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider/aws"
	"github.com/strake-k8s/strake/internal/sandbox"
	"github.com/strake-k8s/strake/internal/sandbox/awssim"
	"github.com/strake-k8s/strake/internal/sandbox/ekssim"
	"github.com/strake-k8s/strake/internal/sandbox/sandboxtest"
	"github.com/strake-k8s/strake/internal/testenv"
)

const (
	region = "eu-west-1"
	infra  = " --until infrastructure"
	lag    = 300 * time.Millisecond
)

func TestMain(m *testing.M) {
	sandboxtest.Main(m, Timed(aws.Timing{Poll: 20 * time.Millisecond, Lag: lag, Patience: time.Minute}))
}

// small is the file that most tests begin with, and edit.
const small = `apiVersion: strake/v1
kind: Cluster
name: demo
provider:
  eks:
    region: eu-west-1
access: {api: [198.51.100.0/24]}
kubernetes: {version: "1.33"}
pools:
  main: {count: 2}
`

// fixture is a simulated account, with a user who runs strake in it and clients for everyone else.
type fixture struct {
	*sandboxtest.Fixture

	t     *testing.T
	file  string
	cloud *awssim.Sim
	sim   *ekssim.Sim

	config  sdk.Config
	eks     *eks.Client
	ec2     *ec2.Client
	iam     *iam.Client
	scaling *autoscaling.Client
}

func simulate(t *testing.T, w *sandboxtest.Fixture, file string) *fixture {
	s := &fixture{Fixture: w, t: t, file: file, cloud: awssim.New(w.Sandbox)}
	s.sim = ekssim.New(t.Context(), s.cloud)
	w.Add(s.cloud)
	s.config = sdk.Config{Region: region, BaseEndpoint: &w.URL, Credentials: credentials.NewStaticCredentialsProvider(awssim.AccessKey, awssim.SecretKey, "")}
	s.eks, s.ec2, s.iam, s.scaling = eks.NewFromConfig(s.config), ec2.NewFromConfig(s.config), iam.NewFromConfig(s.config), autoscaling.NewFromConfig(s.config)
	s.edit()
	return s
}

func start(t *testing.T, file string) *fixture {
	t.Parallel()
	return simulate(t, sandboxtest.Start(t, sandbox.Options{}), file)
}

// startServing puts a real API server behind the cluster.
func startServing(t *testing.T, file string) *fixture {
	t.Parallel()
	return simulate(t, sandboxtest.Start(t, sandbox.Options{Clusters: sandboxtest.APIServers(t)}), file)
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	testenv.Must(t, err)
	return string(data)
}

func sharedExample(t *testing.T) string {
	return read(t, filepath.Join(testenv.Shared(t, "examples"), "eks.yaml"))
}

func ownExample(t *testing.T) string { return read(t, "../../../../examples/eks.yaml") }

// with returns a file with more lines under provider.eks.
func with(file string, lines ...string) string {
	return strings.Replace(file, "  eks:\n", "  eks:\n    "+strings.Join(lines, "\n    ")+"\n", 1)
}

// edit replaces each text of the file with the one that follows it.
func (s *fixture) edit(pairs ...string) {
	s.t.Helper()
	for pair := range slices.Chunk(pairs, 2) {
		if !strings.Contains(s.file, pair[0]) {
			s.t.Fatalf("%q is not in\n%s", pair[0], s.file)
		}
		s.file = strings.Replace(s.file, pair[0], pair[1], 1)
	}
	s.Write("cluster.yaml", s.file)
}

func (s *fixture) set(lines ...string) {
	s.file = with(s.file, lines...)
	s.edit()
}

// apply applies, and demands that the next plan is empty and changes nothing.
func (s *fixture) apply(flags string, want ...string) sandbox.Calls {
	s.t.Helper()
	calls := s.Strake(0, "apply --yes"+flags, want...).Calls
	flags, _, _ = strings.Cut(flags, " --replace")
	if changed := s.Strake(0, "plan --detailed-exitcode"+flags).Calls.Mutating(); len(changed) > 0 {
		s.t.Fatalf("a plan called %v", changed)
	}
	return calls
}

// interruptAt presses Ctrl-C once a run's progress shows a text, and returns the calls that the run made.
func (s *fixture) interruptAt(text, args string) sandbox.Calls {
	s.t.Helper()
	command, before := s.Command(s.t.Context(), args), len(s.Calls())
	lines := bufio.NewScanner(got(command.StderrPipe())(s))
	testenv.Must(s.t, command.Start())
	progress := ""
	for lines.Scan() {
		if strings.Contains(lines.Text(), text) && !strings.Contains(progress, text) {
			testenv.Must(s.t, command.Process.Signal(os.Interrupt))
		}
		progress += lines.Text() + "\n"
	}
	if err := command.Wait(); err == nil || !strings.Contains(progress, text) {
		s.t.Fatalf("strake %s did not stop at %q: %v\n%s", args, text, err, progress)
	}
	return s.Calls()[before:]
}

// planned demands a plan of just these changes, each as ACTION ADDRESS, and returns them by address.
func (s *fixture) planned(flags string, want ...string) map[engine.Address]engine.Change {
	s.t.Helper()
	var plan engine.Plan
	testenv.Must(s.t, json.Unmarshal([]byte(s.Strake(0, "plan -o json"+flags).Stdout), &plan))
	var got []string
	changes := map[engine.Address]engine.Change{}
	for _, change := range plan.Changes {
		got, changes[change.Address] = append(got, string(change.Action)+" "+string(change.Address)), change
	}
	if !slices.Equal(set(got), set(want)) {
		s.t.Fatalf("the plan is %q, want %q\n%+v", got, want, plan.Changes)
	}
	return changes
}

// destroy demands that only what was there before is left.
func (s *fixture) destroy(left ...string) sandboxtest.Result {
	s.t.Helper()
	result := s.Strake(0, "destroy --yes")
	if got := s.Holdings(); !slices.Equal(got, left) {
		s.t.Fatalf("a destroy left %q, want %q", got, left)
	}
	return result
}

func (s *fixture) outputs() (out outputs) {
	s.t.Helper()
	var status struct{ Outputs *outputs }
	status.Outputs = &out
	result := s.Run(s.t.Context(), "status -o json")
	if err := json.Unmarshal([]byte(result.Stdout), &status); err != nil {
		s.t.Fatalf("status: %v\n%s", err, result.Stderr)
	}
	return out
}

// got ends the test at the error of a call, and returns its result.
func got[T any](value T, err error) func(*fixture) T {
	return func(s *fixture) T {
		s.t.Helper()
		testenv.Must(s.t, err)
		return value
	}
}

func (s *fixture) nodegroup(name string) *types.Nodegroup {
	s.t.Helper()
	return got(s.eks.DescribeNodegroup(s.t.Context(), &eks.DescribeNodegroupInput{ClusterName: new("demo"), NodegroupName: &name}))(s).Nodegroup
}

func (s *fixture) plant(service, action string, params ...string) string {
	s.t.Helper()
	return got(s.cloud.Plant(region, service, action, params...))(s)
}

// role makes a role of someone else's, and returns its ARN.
func (s *fixture) role(name, principal string, policies ...string) string {
	s.t.Helper()
	trust := `{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Principal":` + principal + `,"Action":"sts:AssumeRole"}]}`
	out := got(s.iam.CreateRole(s.t.Context(), &iam.CreateRoleInput{RoleName: &name, AssumeRolePolicyDocument: &trust}))(s)
	for _, policy := range policies {
		got(s.iam.AttachRolePolicy(s.t.Context(), &iam.AttachRolePolicyInput{RoleName: &name, PolicyArn: new("arn:aws:iam::aws:policy/" + policy)}))(s)
	}
	return *out.Role.Arn
}

const anyone = `{"AWS":"arn:aws:iam::123456789012:root"}`

// kube returns a client that gets in as kubectl would: by the kubeconfig, and a token from the command in it.
func (s *fixture) kube(flags string) (*kubernetes.Clientset, *rest.Config) {
	s.t.Helper()
	config := got(clientcmd.RESTConfigFromKubeConfig([]byte(s.Strake(0, "kubeconfig"+flags).Stdout)))(s)
	var credential v1beta1.ExecCredential
	testenv.Must(s.t, json.Unmarshal([]byte(s.Strake(0, strings.Join(config.ExecProvider.Args, " ")).Stdout), &credential))
	config.ExecProvider, config.BearerToken, config.QPS = nil, credential.Status.Token, -1
	return got(kubernetes.NewForConfig(config))(s), config
}

// inOrder demands that every call of each action comes before any of the next.
func inOrder(t *testing.T, calls sandbox.Calls, actions ...string) {
	t.Helper()
	last := -1
	for _, action := range actions {
		first := slices.IndexFunc(calls, func(c sandbox.Call) bool { return c.Action == action })
		if first <= last {
			t.Fatalf("%s is missing or too early for the order %q in %v", action, actions, calls.Mutating())
		}
		for i, call := range calls {
			if call.Action == action {
				last = i
			}
		}
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func holds(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in\n%s", part, text)
		}
	}
}

// trust returns the trust policy of a role.
func (s *fixture) trust(arn string) string {
	s.t.Helper()
	out := got(s.iam.GetRole(s.t.Context(), &iam.GetRoleInput{RoleName: new(filepath.Base(arn))}))(s)
	return got(url.PathUnescape(*out.Role.AssumeRolePolicyDocument))(s)
}
