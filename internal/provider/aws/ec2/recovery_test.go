package ec2

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/strake-k8s/strake/internal/sandbox"
	"github.com/strake-k8s/strake/internal/sandbox/sandboxtest"
	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/wait"
)

// everything has one of each kind of object that the provider makes.
const everything = oneZone + `    privateNetwork: {cidr: 10.1.0.0/24}
pools:
  n:
    count: 2
    machine: {type: t3.small}
    ec2: {publicIPv4: false, ipv6: true, stopProtection: true, keyPairFile: key.pub, policies: [AmazonSSMManagedInstanceCore]}
    firewall: {web: {ports: 80, from: [0.0.0.0/0]}}
    disks:
      born: {size: 1Gi, keep: false}
      added: {size: 1Gi, keep: false, ec2: {kmsKey: alias/aws/ebs}}
      kept: {size: 1Gi}
loadBalancers: {web: {port: 80, pools: [n]}}
`

func TestEveryInterruptedCallConverges(t *testing.T) {
	t.Parallel()
	sandboxtest.Interrupt(t, sandboxtest.Interruptions{
		Setup: func(t *testing.T, w *sandboxtest.Fixture) { newFixture(t, w, everything) },
		Flags: until, Lag: lag, Stride: 20,
	})
}

// killAtLaunch kills an apply once the cloud has launched its instances.
func (w fixture) killAtLaunch() {
	w.t.Helper()
	ctx, kill := context.WithCancel(w.t.Context())
	defer kill()
	ended := make(chan struct{})
	w.Inject(sandbox.Fault{Kind: sandbox.Lose, Action: "RunInstances", Then: func(sandbox.Call) { kill(); <-ended }})
	status := w.Run(ctx, "apply --yes"+until).Status
	close(ended)
	equal(w.t, status, -1)
}

func TestALaunchThatListingsHideForLongIsNotRepeated(t *testing.T) {
	w := start(t, oneZone+"pools: {n: {count: 1}}")
	w.apply()
	// Listings lag by far more than the provider allows for, so only the client token is left to go by.
	time.Sleep(20 * lag)
	w.SetListingLag(20 * lag)
	w.edit("count: 1", "count: 4")
	w.killAtLaunch()
	w.apply()
	equal(t, len(w.find("ec2:instance", "")), 4)
	equal(t, len(w.find("ec2:instance", "t-n-")), 4)
}

func TestAPendingInstanceGetsNoSecondDisk(t *testing.T) {
	w := start(t, oneZone+"pools: {n: {count: 2, disks: {data: {size: 1Gi, keep: false}}}}")
	w.SetDelayScale(0.2)
	w.killAtLaunch()
	equal(t, w.apply().Counts()["ec2:CreateVolume"], 0)
	equal(t, len(w.find("ec2:volume", "t-n-")), 4)
}

func TestTheTokenOfADeletedObjectIsNotReused(t *testing.T) {
	const key = "arn:aws:kms:eu-west-1:123456789012:key/11111111-2222-3333-4444-555555555555"
	w := start(t, oneZone+"pools: {n: {count: 1, disks: {data: {size: 1Gi, keep: false, ec2: {kmsKey: '"+key+"'}}}}}")
	w.killAtLaunch()
	w.sim.Reclaim(region, w.id("ec2:instance", ""))
	w.sim.Forget(region)
	w.sim.BreakKey(region, key, true)
	w.Strake(1, "apply --yes"+until, "Check that the KMS key")
	w.sim.BreakKey(region, key, false)
	w.apply()
	w.destroy()
}

func TestABatchIsAttributedToItsNodesAtLaunch(t *testing.T) {
	w := start(t, oneZone+"pools: {n: {count: 3}}")
	w.killAtLaunch()
	w.edit("count: 3", "count: 2")
	w.plans("update machine/t-n-1", "update machine/t-n-2", "delete machine/t-n-3")
	w.destroy()
}

func TestTwoMachinesWithOneNameAreReported(t *testing.T) {
	w := start(t, oneZone+"pools: {n: {count: 2}}")
	w.apply()
	w.plant("ec2", "CreateTags", "ResourceId.1", w.id("ec2:instance", "t-n-2"), "Tag.1.Key", "strake:address", "Tag.1.Value", "machine/t-n-1")
	w.refuses("are both tagged as node t-n-1")
}

func TestAKilledApplyFreesItsLock(t *testing.T) {
	for _, name := range []string{"folder", "bucket"} {
		t.Run(name, func(t *testing.T) {
			w := start(t, oneZone+"pools: {n: {count: 2}}")
			if name == "bucket" {
				w.edit("pools:", w.inBucket(", lease: 3s")+"pools:")
			}
			testenv.Must(t, w.sim.SetPolicy())
			w.sim.CreateBucket(region, "states")
			var rival sandboxtest.Result
			ctx, kill := context.WithCancel(t.Context())
			defer kill()
			w.Inject(sandbox.Fault{Kind: sandbox.Lose, Action: "RunInstances", Then: func(sandbox.Call) {
				rival = w.Run(t.Context(), "apply --yes"+until)
				kill()
			}})
			w.Run(ctx, "apply --yes"+until)
			if rival.Status != 1 || !strings.Contains(rival.Stderr, "is locked by `strake apply") {
				t.Fatalf("beside a live apply, another ended with %d:\n%s", rival.Status, rival.Stderr)
			}
			testenv.Must(t, wait.Until(t.Context(), time.Minute, time.Second, func(ctx context.Context) error {
				if next := w.Run(ctx, "apply --yes"+until); next.Status != 0 {
					return errors.New(next.Stderr)
				}
				return nil
			}))
			equal(t, len(w.find("ec2:instance", "")), 2)
			w.destroy()
		})
	}
}

func TestLostStateMakesNothingAnew(t *testing.T) {
	w := start(t, oneZone+"stopped: false\npools: {n: {count: 1}}")
	w.apply()
	w.edit("stopped: false", "stopped: true")
	w.apply()
	testenv.Must(t, os.RemoveAll(w.Dir+"/.strake"))
	w.refuses("strake state recover")
	w.Strake(0, "state recover --yes")
	w.plans()
	w.destroy()
}

func TestDestroyRemovesWhatKubernetesMadeAndNamesTheRest(t *testing.T) {
	w := start(t, oneZone+"pools: {n: {count: 1}}")
	w.apply()
	network, subnet, nodes := w.id("ec2:vpc", "t"), w.id("ec2:subnet", "t/"), w.id("ec2:security-group", "t/nodes")
	owned := func(kind string) []string {
		return []string{"TagSpecification.1.ResourceType", kind, "TagSpecification.1.Tag.1.Key", "kubernetes.io/cluster/t", "TagSpecification.1.Tag.1.Value", "owned"}
	}
	controller := []string{"Tags.member.1.Key", "elbv2.k8s.aws/cluster", "Tags.member.1.Value", "t"}
	group := w.plant("ec2", "CreateSecurityGroup", append(owned("security-group"), "VpcId", network, "GroupName", "k8s-web", "GroupDescription", "k8s")...)
	w.plant("ec2", "AuthorizeSecurityGroupIngress", "GroupId", nodes, "IpPermissions.1.IpProtocol", "-1",
		"IpPermissions.1.Groups.1.GroupId", group, "IpPermissions.1.Groups.1.Description", "elbv2.k8s.aws/targetGroupBinding=shared")
	w.plant("ec2", "CreateNetworkInterface", append(owned("network-interface"), "SubnetId", subnet, "SecurityGroupId.1", nodes)...)
	volume := w.plant("ec2", "CreateVolume", append(owned("volume"), "AvailabilityZone", region+"a", "Size", "1")...)
	const service = "elasticloadbalancing"
	ours := w.plant(service, "CreateLoadBalancer", append(controller, "Name", "k8s-web", "Type", "network", "Subnets.member.1", subnet, "SecurityGroups.member.1", group)...)
	targets := w.plant(service, "CreateTargetGroup", append(controller, "Name", "k8s-web", "VpcId", network, "Protocol", "TCP", "Port", "80")...)
	w.plant(service, "CreateListener", "LoadBalancerArn", ours, "Protocol", "TCP", "Port", "80",
		"DefaultActions.member.1.Type", "forward", "DefaultActions.member.1.TargetGroupArn", targets)
	theirs := w.plant(service, "CreateLoadBalancer", "Name", "billing", "Type", "network", "Subnets.member.1", subnet)
	w.plans()

	// A balancer's interfaces now outlast it.
	w.SetDelayScale(0.01)
	w.Strake(1, "destroy --yes", "kubernetes-load-balancer/k8s-web", "not the cluster's", "the load balancer billing")
	var left []string
	for _, resource := range w.Resources() {
		if strings.HasPrefix(resource.ID, "arn:") {
			left = append(left, resource.ID)
		}
	}
	equal(t, left, []string{theirs})

	w.plant(service, "DeleteLoadBalancer", "LoadBalancerArn", theirs)
	if result := w.destroy("ec2:volume"); !strings.Contains(result.Stdout+result.Stderr, volume) {
		t.Errorf("destroy does not list the volume:\n%s%s", result.Stdout, result.Stderr)
	}
}

func TestAClassicLoadBalancerIsNamed(t *testing.T) {
	w := start(t, oneZone+"pools: {n: {count: 1}}")
	w.apply()
	subnet := w.id("ec2:subnet", "t/")
	w.classic("CreateLoadBalancer", append(classicListener(), "LoadBalancerName", "a1b2c3", "Subnets.member.1", subnet)...)
	w.Strake(1, "destroy --yes", "the classic load balancer a1b2c3", "delete its Service")
}

func TestAnotherRegionOrAccountIsRefused(t *testing.T) {
	w := start(t, head+"pools: {n: {count: 1}}")
	w.apply()
	w.edit("eu-west-1", "eu-central-1")
	const refusal = "t is in AWS account 123456789012, eu-west-1, but the file and the credentials lead to AWS account 123456789012, eu-central-1"
	w.refuses(refusal)
	w.Strake(1, "destroy --yes", refusal)
	w.edit("eu-central-1", "eu-west-1")

	// The simulator has one account, so the state is made to name another, and a cluster that is not in this one.
	path := ".strake/t/state.json"
	saved := read(t, w.Dir+"/"+path)
	w.Write(path, strings.NewReplacer("123456789012", "210987654321", w.ids()[0], "other").Replace(saved))
	w.Strake(1, "destroy --yes", "t is in AWS account 210987654321")
	w.Write(path, saved)
	w.destroy()
}

// These are AWS's words for a change that has not reached all of EC2 yet.
func TestTemporaryRefusalsAreRetried(t *testing.T) {
	w := start(t, oneZone+`    privateNetwork: {cidr: 10.1.0.0/24}
pools: {n: {count: 1, machine: {type: t3.small}, ec2: {publicIPv4: false, sourceDestCheck: false}, disks: {data: {size: 1Gi}}}}`)
	refuse := func(action, code, message string) {
		w.Inject(sandbox.Fault{Kind: sandbox.Error, Action: action, Status: 400, Code: code, Message: message})
	}
	refuse("CreateRoute", "InvalidParameterValue", "route table rtb-1 and network gateway igw-1 belong to different networks")
	refuse("AttachVolume", "InvalidVolume.NotFound", "")
	refuse("AttachNetworkInterface", "InvalidNetworkInterfaceID.NotFound", "")
	refuse("ModifyNetworkInterfaceAttribute", "InvalidNetworkInterfaceID.NotFound", "")
	w.apply()
	refuse("StartInstances", "InvalidParameterValue", "LaunchPlan instance type does not match attribute value")
	w.edit("t3.small", "t3.medium")
	w.apply()
	refuse("ReleaseAddress", "InvalidNetworkInterfaceID.NotFound", "")
	w.destroy("ec2:volume t-n-1")
}
