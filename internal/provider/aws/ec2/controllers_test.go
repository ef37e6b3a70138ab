package ec2

import (
	"context"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/strake-k8s/strake/internal/provider/aws"
	"github.com/strake-k8s/strake/internal/sandbox/awssim"
	"github.com/strake-k8s/strake/internal/testenv"
)

const (
	kubernetesTag = "kubernetes.io/cluster/t"
	noKubernetes  = "kubernetes: {install: false}"
	allBuiltins   = "kubernetes: {version: 1.37.2}"
	twoPools      = "pools: {c: {role: control-plane, count: 1}, n: {count: 1, firewall: {web: {ports: 80, from: [0.0.0.0/0]}}}}\n"
)

var withKubernetes = strings.Replace(oneZone, noKubernetes, allBuiltins, 1)

// as returns a client with the rights of a node's role.
func (w fixture) as(node string) *ec2.Client {
	instance := w.instance(node)
	server := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, request *http.Request) {
		request.RemoteAddr = *instance.PrivateIpAddress + ":1024"
		w.sim.FromVPC(*instance.VpcId).ServeHTTP(reply, request)
	}))
	w.t.Cleanup(server.Close)
	return ec2.New(ec2.Options{
		Region: region, BaseEndpoint: &server.URL, Credentials: credentials.NewStaticCredentialsProvider(awssim.InstanceKey, awssim.InstanceSecret, ""),
	})
}

func createVolume(ctx context.Context, client *ec2.Client, tags aws.Tags) (*ec2.CreateVolumeOutput, error) {
	return client.CreateVolume(ctx, &ec2.CreateVolumeInput{
		AvailabilityZone: new(region + "a"), Size: new(int32(1)), TagSpecifications: tags.On(types.ResourceTypeVolume),
	})
}

func (w fixture) openGroup(client *ec2.Client, name string) error {
	return aws.Failed(client.AuthorizeSecurityGroupIngress(w.t.Context(), &ec2.AuthorizeSecurityGroupIngressInput{
		GroupId: new(w.id("ec2:security-group", "t/"+name)), IpPermissions: []types.IpPermission{{
			IpProtocol: new("tcp"), FromPort: new(int32(30080)), ToPort: new(int32(30080)),
			IpRanges: []types.IpRange{{CidrIp: new("0.0.0.0/0"), Description: new("kubernetes.io/rule/nlb/client=a1")}},
		}},
	}))
}

// tagged returns the kinds and names of the objects that have Kubernetes' tag.
func (w fixture) tagged() (names []string) {
	for _, r := range w.Resources() {
		if r.Tags[kubernetesTag] == owned {
			names = append(names, r.Kind+" "+r.Name)
		}
	}
	return names
}

func TestOnlyControlPlanesHaveTheControllersRights(t *testing.T) {
	w := start(t, withKubernetes+twoPools)
	w.apply(pullPolicy)
	equal(t, w.tagged(), []string{"ec2:instance t-c-1", "ec2:instance t-n-1", "ec2:security-group t/nodes"})
	ctx, plane, worker, ours := t.Context(), w.as("t-c-1"), w.as("t-n-1"), aws.Tags{kubernetesTag: owned}
	volume := must(createVolume(ctx, plane, ours.With(aws.TagOwner, aws.FromEC2(w.instance("t-c-1").Tags)[aws.TagID])))
	testenv.Must(t, w.openGroup(plane, "nodes"))
	must(plane.AttachVolume(ctx, &ec2.AttachVolumeInput{VolumeId: volume.VolumeId, InstanceId: w.instance("t-n-1").InstanceId, Device: new("/dev/xvdaa")}))
	root := w.instance("t-n-1").BlockDeviceMappings[0].Ebs.VolumeId
	for what, err := range map[string]error{
		"a worker's volume":        aws.Failed(createVolume(ctx, worker, ours)),
		"a worker's rule":          w.openGroup(worker, "nodes"),
		"another cluster's volume": aws.Failed(createVolume(ctx, plane, aws.Tags{aws.KubernetesTag("other"): owned})),
		"a rule in a pool's group": w.openGroup(plane, "pool/n"),
		"deleting a root volume":   aws.Failed(plane.DeleteVolume(ctx, &ec2.DeleteVolumeInput{VolumeId: root})),
		"tagging a root volume":    aws.Failed(plane.CreateTags(ctx, &ec2.CreateTagsInput{Resources: []string{*root}, Tags: ours.EC2()})),
	} {
		if !aws.Denied(err) {
			t.Errorf("%s gives %v, and should be denied", what, err)
		}
	}
	w.plans()

	w.edit("1.37.2", "1.37.2, storage: false, loadBalancer: false")
	w.plans("update role/control-plane", "update security-group/nodes")
	w.apply()
	equal(t, aws.Denied(aws.Failed(createVolume(ctx, plane, ours))), true)
	result := w.destroy("ec2:volume")
	if said := result.Stdout + result.Stderr; !strings.Contains(said, *volume.VolumeId+", which Kubernetes made") || strings.Contains(said, "another cluster") {
		t.Errorf("destroy does not list the driver's volume as this cluster's:\n%s", said)
	}
}

func TestMachinesWithoutRolesGetThemWhenAskedAndWhileTheyRun(t *testing.T) {
	w := start(t, oneZone+twoPools)
	w.apply()
	w.edit(noKubernetes, allBuiltins)
	w.plans()
	w.edit("1.37.2", "1.37.2, loadBalancer: true")
	w.plans("create role/control-plane", "create role/worker", "update security-group/nodes", "update machine/t-c-1", "update machine/t-n-1")
	w.apply()
	w.edit(", loadBalancer: true", "")
	w.plans()
}

func TestWithoutRightsToIAMAClusterWithoutRolesCanStillBeDestroyed(t *testing.T) {
	w := start(t, oneZone+twoPools)
	testenv.Must(t, w.sim.SetPolicy(policy(t), `{"Statement": {"Effect": "Deny", "Action": "iam:*", "Resource": "*"}}`))
	w.apply()
	w.edit(noKubernetes, "kubernetes: {version: 1.37.2, storage: true}")
	w.refuses("get an IAM role", "allow iam:List")
	w.destroy()
}

func TestThePlanWarnsOfWhatTheControllersLack(t *testing.T) {
	w := start(t, withKubernetes+"pools: {c: {role: control-plane, count: 1, ec2: {instanceProfile: mine, metadataHopLimit: 2}}, "+
		"n: {count: 1, ec2: {instanceProfile: plain}, firewall: {web: {ports: 80, from: [0.0.0.0/0]}}}}\ndefaults: {tags: {"+kubernetesTag+": owned}}\n")
	result := w.Strake(0, "plan"+until)
	said := strings.Join(strings.Fields(result.Stdout+result.Stderr), " ")
	for _, warning := range []string{
		"profile mine. Its role needs the rights of the cloud controller and the EBS driver", "profile plain. To pull from ECR",
		"t-c-1 has ec2.metadataHopLimit 2", "several security groups of t-n-1",
	} {
		if !strings.Contains(said, warning) {
			t.Errorf("the plan lacks %q:\n%s", warning, said)
		}
	}
}

func classicListener() []string {
	return []string{"Listeners.member.1.Protocol", "TCP", "Listeners.member.1.LoadBalancerPort", "80", "Listeners.member.1.InstancePort", "30080"}
}

func (w fixture) classic(action string, params ...string) string {
	w.t.Helper()
	return w.plant(balancing, action, append(params, "Version", awssim.ClassicVersion)...)
}

// plantClassic makes what the cloud controller would for a Service. It returns the balancer's ARN and its group.
func (w fixture) plantClassic(name string, instances ...string) []string {
	network, subnet := w.defaultVPC()
	group := w.plant("ec2", "CreateSecurityGroup", "VpcId", network, "GroupName", "k8s-elb-"+name, "GroupDescription", name)
	w.plant("ec2", "CreateTags", "ResourceId.1", group, "Tag.1.Key", kubernetesTag, "Tag.1.Value", owned)
	balancer := w.classic("CreateLoadBalancer", append(classicListener(), "LoadBalancerName", name, "Subnets.member.1", subnet,
		"SecurityGroups.member.1", group, "Tags.member.1.Key", kubernetesTag, "Tags.member.1.Value", owned)...)
	for _, instance := range instances {
		w.classic("RegisterInstancesWithLoadBalancer", "LoadBalancerName", name, "Instances.member.1.InstanceId", instance)
	}
	return []string{balancer, group}
}

// admitClassic lets a group reach the nodes, as the cloud controller does.
func (w fixture) admitClassic(group string) {
	w.plant("ec2", "AuthorizeSecurityGroupIngress", "GroupId", w.id("ec2:security-group", "t/nodes"), "IpPermissions.1.IpProtocol", "-1",
		"IpPermissions.1.Groups.1.GroupId", group)
}

func TestRulesForClassicLoadBalancersAreNotDrift(t *testing.T) {
	w := start(t, inDefaultVPC)
	w.apply()
	w.admitClassic(w.plantClassic("web")[1])
	w.plans()
	network, _ := w.defaultVPC()
	own := w.plant("ec2", "CreateSecurityGroup", "VpcId", network, "GroupName", "own", "GroupDescription", "own")
	w.admitClassic(own)
	w.plans("update security-group/nodes")
	w.classic("ApplySecurityGroupsToLoadBalancer", "LoadBalancerName", "web", "SecurityGroups.member.1", own)
	w.plans()
}

func TestDestroyDeletesOnlyTheClassicLoadBalancersThatAreProvablyOurs(t *testing.T) {
	w := start(t, inDefaultVPC)
	w.apply()
	node := w.instance("t-n-1")
	w.plant("ec2", "RunInstances", "ImageId", *node.ImageId, "InstanceType", "t3.small", "MinCount", "1", "MaxCount", "1", "SubnetId", *node.SubnetId)
	other := slices.DeleteFunc(w.find("ec2:instance", ""), func(id string) bool { return id == *node.InstanceId })[0]
	serving, admitted, idle, theirs := w.plantClassic("serving", *node.InstanceId), w.plantClassic("admitted"), w.plantClassic("idle"), w.plantClassic("theirs", other)
	w.admitClassic(admitted[1])
	w.admitClassic(theirs[1])
	// A balancer's interfaces now outlast it.
	w.SetDelayScale(0.01)
	w.Strake(0, "destroy --yes", "(Kubernetes made it)"+destructive, "the classic load balancer idle, which")
	equal(t, []int{w.holds(serving), w.holds(admitted), w.holds(idle), w.holds(theirs)}, []int{0, 0, 2, 2})
}
