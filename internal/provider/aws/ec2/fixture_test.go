package ec2

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"filippo.io/age"
	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/google/go-cmp/cmp"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider/aws"
	"github.com/strake-k8s/strake/internal/sandbox"
	"github.com/strake-k8s/strake/internal/sandbox/awssim"
	"github.com/strake-k8s/strake/internal/sandbox/sandboxtest"
	"github.com/strake-k8s/strake/internal/testenv"
)

const (
	region = "eu-west-1"
	// lag is how long the simulator's listings lag, where they do.
	lag   = 150 * time.Millisecond
	until = " --until infrastructure"
	// head begins a file whose last section is the provider's settings.
	head = `apiVersion: strake/v1
kind: Cluster
name: t
access: {ssh: [198.51.100.7]}
kubernetes: {install: false}
provider:
  ec2:
    region: eu-west-1
`
	oneZone       = head + "    zones: [eu-west-1a]\n"
	publicKeyLine = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f\n"
)

func TestMain(m *testing.M) {
	sandboxtest.Main(m, WithTiming(aws.Timing{Poll: 20 * time.Millisecond, Lag: 2 * lag, Patience: time.Minute}))
}

// fixture is a simulated account in which strake has only the manual's policy.
type fixture struct {
	*sandboxtest.Fixture
	t   *testing.T
	sim *awssim.Sim
	// ec2 and elb look past strake.
	ec2 *ec2.Client
	elb *elb.Client
}

func manual(t *testing.T) string {
	t.Helper()
	page, err := os.ReadFile("../../../../docs/ec2.md")
	testenv.Must(t, err)
	return string(page)
}

func policy(t *testing.T) string {
	t.Helper()
	_, rest, _ := strings.Cut(manual(t), "```json\n")
	document, _, _ := strings.Cut(rest, "```")
	return document
}

func newFixture(t *testing.T, inner *sandboxtest.Fixture, file string) fixture {
	t.Helper()
	cfg := sdk.Config{
		Region: region, BaseEndpoint: &inner.URL, Credentials: credentials.NewStaticCredentialsProvider(awssim.AccessKey, awssim.SecretKey, ""),
	}
	w := fixture{Fixture: inner, t: t, sim: awssim.New(inner.Sandbox), ec2: ec2.NewFromConfig(cfg), elb: elb.NewFromConfig(cfg)}
	w.Add(w.sim)
	testenv.Must(t, w.sim.SetPolicy(policy(t)))
	w.Write("cluster.yaml", file)
	w.Write("key.pub", publicKeyLine)
	return w
}

func start(t *testing.T, file string) fixture {
	t.Helper()
	t.Parallel()
	return newFixture(t, sandboxtest.Start(t, sandbox.Options{}), file)
}

// inBucket returns the file's section for state in the bucket "states", with more of the bucket's settings, and gives
// strake the key to it.
func (w fixture) inBucket(more string) string {
	key := must(age.GenerateX25519Identity())
	w.Env = append(w.Env, "STRAKE_AGE_KEY="+key.String())
	return fmt.Sprintf("state: {s3: {bucket: states, region: eu-west-1%s}, recipients: [%s]}\n", more, key.Recipient())
}

// apply applies the file, and requires the next plan to be empty.
func (w fixture) apply(want ...string) sandbox.Calls {
	w.t.Helper()
	calls := w.Strake(0, "apply --yes"+until, want...).Calls
	if changing := w.Strake(0, "plan --detailed-exitcode"+until).Calls.Mutating(); len(changing) > 0 {
		w.t.Fatalf("a plan made %v", changing)
	}
	return calls
}

// destroy requires that nothing is left but objects with these kinds and names.
func (w fixture) destroy(left ...string) sandboxtest.Result {
	w.t.Helper()
	result := w.Strake(0, "destroy --yes")
	equal(w.t, w.Holdings(), left)
	return result
}

// edit replaces texts in the file, which come in pairs.
func (w fixture) edit(pairs ...string) {
	w.t.Helper()
	data, err := os.ReadFile(w.Dir + "/cluster.yaml")
	testenv.Must(w.t, err)
	text := string(data)
	for pair := range slices.Chunk(pairs, 2) {
		if !strings.Contains(text, pair[0]) {
			w.t.Fatalf("the file has no %q", pair[0])
		}
		text = strings.Replace(text, pair[0], pair[1], 1)
	}
	w.Write("cluster.yaml", text)
}

// plans requires the plan to be these changes, each as "ACTION ADDRESS", with ! after one that disrupts.
func (w fixture) plans(want ...string) {
	w.t.Helper()
	var plan engine.Plan
	testenv.Must(w.t, json.Unmarshal([]byte(w.Strake(0, "plan -o json"+until).Stdout), &plan))
	var got []string
	for _, change := range plan.Changes {
		if got = append(got, fmt.Sprint(change.Action, " ", change.Address)); change.Disruption != "" {
			got[len(got)-1] += "!"
		}
	}
	slices.Sort(got)
	slices.Sort(want)
	equal(w.t, got, want)
}

func (w fixture) refuses(want ...string) {
	w.t.Helper()
	if calls := w.Strake(1, "apply --yes"+until, want...).Calls.Mutating(); len(calls) > 0 {
		w.t.Fatalf("a refused apply made %v", calls)
	}
}

func (w fixture) plant(service, action string, params ...string) string {
	w.t.Helper()
	id, err := w.sim.Plant(region, service, action, params...)
	testenv.Must(w.t, err)
	return id
}

// find returns the ids of the live objects of a kind whose names have a prefix.
func (w fixture) find(kind, prefix string) (ids []string) {
	for _, resource := range w.Resources() {
		if resource.Kind == kind && strings.HasPrefix(resource.Name, prefix) {
			ids = append(ids, resource.ID)
		}
	}
	return ids
}

func (w fixture) id(kind, name string) string {
	w.t.Helper()
	ids := w.find(kind, name)
	if len(ids) != 1 {
		w.t.Fatalf("%d of %s %s among %q", len(ids), kind, name, w.Holdings())
	}
	return ids[0]
}

func (w fixture) instance(node string) types.Instance {
	w.t.Helper()
	return must(w.ec2.DescribeInstances(w.t.Context(), &ec2.DescribeInstancesInput{InstanceIds: []string{w.id("ec2:instance", node)}})).Reservations[0].Instances[0]
}

// disk returns the volume of a node's disk.
func (w fixture) disk(node, name string) types.Volume {
	w.t.Helper()
	filters := append(aws.Where("tag:strake:address", "machine/"+node), aws.Where("tag:strake:disk", name)...)
	volumes := must(w.ec2.DescribeVolumes(w.t.Context(), &ec2.DescribeVolumesInput{Filters: filters})).Volumes
	if len(volumes) != 1 {
		w.t.Fatalf("%s has %d volumes for %s", node, len(volumes), name)
	}
	return volumes[0]
}

// rules returns what a group admits, as "PROTOCOL PORT SOURCE", with any group as the source "group".
func (w fixture) rules(group string) (rules []string) {
	w.t.Helper()
	input := &ec2.DescribeSecurityGroupsInput{GroupIds: []string{w.id("ec2:security-group", "t/"+group)}}
	for _, p := range must(w.ec2.DescribeSecurityGroups(w.t.Context(), input)).SecurityGroups[0].IpPermissions {
		sources := slices.Repeat([]string{"group"}, len(p.UserIdGroupPairs))
		for _, source := range p.IpRanges {
			sources = append(sources, *source.CidrIp)
		}
		for _, source := range p.Ipv6Ranges {
			sources = append(sources, *source.CidrIpv6)
		}
		for _, source := range sources {
			rules = append(rules, fmt.Sprint(*p.IpProtocol, " ", max(0, sdk.ToInt32(p.FromPort)), " ", source))
		}
	}
	slices.Sort(rules)
	return rules
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("-want +got:\n%s", diff)
	}
}
