package awssim_test

import (
	"testing"

	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	classic "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	"github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"

	"github.com/strake-k8s/strake/internal/sandbox"
	"github.com/strake-k8s/strake/internal/sandbox/awssim"
)

func TestAClassicLoadBalancerKeepsToItsRules(t *testing.T) {
	w := start(t, sandbox.Options{})
	client, name := classic.NewFromConfig(w.config), new("web")
	listener := func(to int32) []types.Listener {
		return []types.Listener{{Protocol: new("tcp"), LoadBalancerPort: 80, InstancePort: &to}}
	}
	create := classic.CreateLoadBalancerInput{LoadBalancerName: name, Listeners: listener(30080), Subnets: []string{w.subnet}, SecurityGroups: []string{w.group}}
	equal(w, *call(w, client.CreateLoadBalancer, create).DNSName, *call(w, client.CreateLoadBalancer, create).DNSName)
	create.Listeners = listener(30081)
	refused(w, "DuplicateLoadBalancerName", client.CreateLoadBalancer, create)
	refused(w, "DuplicateListener", client.CreateLoadBalancerListeners, classic.CreateLoadBalancerListenersInput{LoadBalancerName: name, Listeners: listener(30081)})
	refused(w, "InvalidInstance", client.RegisterInstancesWithLoadBalancer,
		classic.RegisterInstancesWithLoadBalancerInput{LoadBalancerName: name, Instances: []types.Instance{{InstanceId: new("i-0123456789abcdef0")}}})
	refused(w, "DependencyViolation", w.DeleteSecurityGroup, ec2.DeleteSecurityGroupInput{GroupId: &w.group})
	equal(w, len(call(w, elb.NewFromConfig(w.config).DescribeLoadBalancers, elb.DescribeLoadBalancersInput{}).LoadBalancers), 0)

	beside := w.plant("CreateSubnet", "VpcId", w.vpc, "CidrBlock", "10.0.32.0/19", "AvailabilityZone", region+"a")
	apart := w.plant("CreateSubnet", "VpcId", w.vpc, "CidrBlock", "10.0.64.0/19", "AvailabilityZone", region+"b")
	detach := classic.DetachLoadBalancerFromSubnetsInput{LoadBalancerName: name, Subnets: []string{w.subnet}}
	refused(w, "InvalidConfigurationRequest", client.DetachLoadBalancerFromSubnets, detach)
	refused(w, "InvalidConfigurationRequest", client.AttachLoadBalancerToSubnets, classic.AttachLoadBalancerToSubnetsInput{LoadBalancerName: name, Subnets: []string{beside}})
	call(w, client.AttachLoadBalancerToSubnets, classic.AttachLoadBalancerToSubnetsInput{LoadBalancerName: name, Subnets: []string{apart}})
	equal(w, call(w, client.DetachLoadBalancerFromSubnets, detach).Subnets, []string{apart})

	call(w, client.DeleteLoadBalancer, classic.DeleteLoadBalancerInput{LoadBalancerName: name})
	call(w, client.DeleteLoadBalancer, classic.DeleteLoadBalancerInput{LoadBalancerName: name})
	refused(w, "LoadBalancerNotFound", client.DescribeLoadBalancers, classic.DescribeLoadBalancersInput{LoadBalancerNames: []string{*name}})
}

func TestTheInstanceKeyIsOfNoUseOutsideAnInstance(t *testing.T) {
	w := start(t, sandbox.Options{})
	w.config.Credentials = credentials.NewStaticCredentialsProvider(awssim.InstanceKey, awssim.InstanceSecret, "")
	refused(w, "AuthFailure", ec2.NewFromConfig(w.config).DescribeVpcs, ec2.DescribeVpcsInput{})
}
