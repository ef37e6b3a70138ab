package ec2

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/sandbox"
	"github.com/strake-k8s/strake/internal/state"
	"github.com/strake-k8s/strake/internal/testenv"
)

// encrypted counts the volumes that are encrypted, and those that are not.
func (w fixture) encrypted() (counts [2]int) {
	for _, v := range must(w.ec2.DescribeVolumes(w.t.Context(), &ec2.DescribeVolumesInput{})).Volumes {
		if is(v.Encrypted) {
			counts[0]++
		} else {
			counts[1]++
		}
	}
	return counts
}

func TestNewVolumesAreEncryptedAndOldOnesStay(t *testing.T) {
	w := start(t, oneZone+`pools: {n: {count: 1, ec2: {rootVolume: {encrypted: false}},
  disks: {born: {size: 1Gi, keep: false, encrypted: false}, kept: {size: 1Gi, encrypted: false}}}}`)
	w.apply()
	equal(t, w.encrypted(), [2]int{0, 3})
	w.edit("ec2: {rootVolume: {encrypted: false}},", "", ", encrypted: false", "", ", encrypted: false", "")
	w.plans()
	w.edit("count: 1", "count: 2")
	w.apply()
	equal(t, w.encrypted(), [2]int{3, 3})
	// Only the kept disk outlives the machine.
	w.Strake(0, "apply --yes --replace t-n-1"+until)
	equal(t, w.encrypted(), [2]int{5, 1})
}

// sources returns so many addresses, of which no two form a range.
func sources(first, count int) string {
	list := make([]string, count)
	for i := range list {
		list[i] = fmt.Sprint("203.0.113.", first+2*i)
	}
	return strings.Join(list, ", ")
}

func TestAnAllowListThatFitsTheQuotaCanBeSwapped(t *testing.T) {
	w := start(t, oneZone+"pools: {n: {count: 1}}")
	admits := func(source string) bool { return slices.Contains(w.rules("nodes"), "tcp 22 "+source) }
	w.edit("198.51.100.7", sources(1, 58)+", 192.0.2.0/24")
	w.apply()

	// One run is killed while it makes room.
	w.edit(sources(1, 58), sources(2, 58), "192.0.2.0/24", "192.0.2.0/25")
	ctx, kill := context.WithCancel(t.Context())
	defer kill()
	ended := make(chan struct{})
	w.Inject(sandbox.Fault{Kind: sandbox.Lose, Action: "RevokeSecurityGroupIngress", Then: func(sandbox.Call) { kill(); <-ended }})
	equal(t, w.Run(ctx, "apply --yes"+until).Status, -1)
	close(ended)
	equal(t, admits("192.0.2.0/24"), true)
	w.apply()
	equal(t, fmt.Sprint(len(w.rules("nodes")), admits("203.0.113.1/32"), admits("203.0.113.2/32"), admits("192.0.2.0/25")), "60 false true true")

	// Of a list that does not fit, what was removed goes and what is still admitted stays.
	w.edit(sources(2, 58), sources(1, 60), "192.0.2.0/25", "192.0.2.0/26")
	w.Strake(0, "plan"+until, "the security group nodes needs 62 rules", "default quota is 60")
	w.Strake(1, "apply --yes"+until, "quota of rules in a security group")
	equal(t, w.rules("nodes"), []string{"-1 0 group", "tcp 22 192.0.2.0/25"})
}

func TestFlagsThatAreChangedByHandAreRepaired(t *testing.T) {
	w := start(t, oneZone+`pools: {n: {count: 2, ec2: {stopProtection: true, terminationProtection: true}, firewall: {web: {ports: 80, from: [192.0.2.0/24]}}}}
loadBalancers: {web: {port: 80, pools: [n]}}`)
	w.apply()
	node, targets := w.instance("t-n-2"), w.targetGroup()
	id, nic := *node.InstanceId, node.NetworkInterfaces[0]
	for _, change := range [][]string{
		{"ModifyInstanceAttribute", "InstanceId", id, "DisableApiStop.Value", "false"},
		{"ModifyInstanceAttribute", "InstanceId", id, "DisableApiTermination.Value", "false"},
		{"ModifyInstanceAttribute", "InstanceId", id, "BlockDeviceMapping.1.DeviceName", *node.RootDeviceName, "BlockDeviceMapping.1.Ebs.DeleteOnTermination", "false"},
		{"ModifyInstanceMetadataOptions", "InstanceId", id, "HttpEndpoint", "disabled"},
		{
			"ModifyNetworkInterfaceAttribute", "NetworkInterfaceId", *nic.NetworkInterfaceId,
			"Attachment.AttachmentId", *nic.Attachment.AttachmentId, "Attachment.DeleteOnTermination", "false",
		},
	} {
		w.plant("ec2", change[0], change[1:]...)
		w.plans("update machine/t-n-2")
		w.apply()
	}
	equal(t, fmt.Sprint(w.protections("t-n-2")), "true true")
	w.plant(balancing, "ModifyTargetGroup", "TargetGroupArn", targets, "HealthCheckPort", "81")
	w.plans("update target-group/web/80")
	w.plant(balancing, "DeregisterTargets", "TargetGroupArn", targets, "Targets.member.1.Id", id)
	w.plant(balancing, "RegisterTargets", "TargetGroupArn", targets, "Targets.member.1.Id", id, "Targets.member.1.Port", "22")
	w.apply(id + ":22")
	equal(t, w.forwarding(), []string{"80>80 t-n-1, t-n-2"})

	w.edit("stopProtection: true", "stopProtection: false", ", terminationProtection: true", "")
	w.apply("stop,termination → none")
	equal(t, fmt.Sprint(w.protections("t-n-2")), "false false")
	w.plant("ec2", "ModifyInstanceAttribute", "InstanceId", id, "DisableApiStop.Value", "true")
	w.Strake(0, "plan"+until, "t-n-2 has stop protection, which Strake did not set")
}

func TestOnlyACreateThatCertainlyMadeNothingIsForgotten(t *testing.T) {
	denial := func(action string) sandbox.Fault {
		return sandbox.Fault{Kind: sandbox.Error, Action: action, Times: -1, Status: 403, Code: "UnauthorizedOperation"}
	}
	for name, c := range map[string]struct {
		faults []sandbox.Fault
		// awaited are the creates that a plan may still have to wait for.
		awaited []string
	}{
		"denied":                   {[]sandbox.Fault{denial("CreateVpc")}, nil},
		"a batch is denied":        {[]sandbox.Fault{denial("RunInstances")}, nil},
		"denied after the create":  {[]sandbox.Fault{denial("ModifyVpcAttribute")}, []string{"vpc/main"}},
		"denied after a lost call": {[]sandbox.Fault{{Kind: sandbox.Lose, Action: "RunInstances"}, denial("RunInstances")}, []string{"machine/t-n-1", "machine/t-n-2"}},
	} {
		t.Run(name, func(t *testing.T) {
			w := start(t, oneZone+"pools: {n: {count: 2}}")
			w.Inject(c.faults...)
			w.Strake(1, "apply --yes"+until, "A permission is missing")
			store, err := state.Read(state.Beside(w.Dir+"/cluster.yaml", "t"))
			testenv.Must(t, err)
			var awaited []string
			for _, address := range engine.Intents.Keys(store) {
				if intent, _ := engine.Intents.Get(store, address); intent.Ended.IsZero() {
					awaited = append(awaited, address)
				}
			}
			equal(t, awaited, c.awaited)
		})
	}
}
