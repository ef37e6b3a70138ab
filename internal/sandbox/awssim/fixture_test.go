package awssim_test

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/smithy-go"

	"github.com/strake-k8s/strake/internal/sandbox"
	"github.com/strake-k8s/strake/internal/sandbox/awssim"
	"github.com/strake-k8s/strake/internal/testenv"
)

const region = "eu-west-1"

// fixture is an account with one public subnet, and the real SDK pointed at it.
type fixture struct {
	*ec2.Client

	t      *testing.T
	ctx    context.Context
	box    *sandbox.Sandbox
	sim    *awssim.Sim
	config aws.Config

	vpc, subnet, gateway, table, group, image string
}

func start(t *testing.T, options sandbox.Options) *fixture {
	t.Parallel()
	box, err := sandbox.Start(t.Context(), options)
	testenv.Must(t, err)
	t.Cleanup(func() { _ = box.Close() })
	w := &fixture{t: t, ctx: t.Context(), box: box, sim: awssim.New(box), config: aws.Config{
		Region: region, BaseEndpoint: &box.URL, Retryer: func() aws.Retryer { return aws.NopRetryer{} },
		Credentials: credentials.NewStaticCredentialsProvider(awssim.AccessKey, awssim.SecretKey, ""),
	}}
	box.Add(w.sim)
	w.Client = ec2.NewFromConfig(w.config)
	w.vpc = w.plant("CreateVpc", "CidrBlock", "10.0.0.0/16")
	w.subnet = w.plant("CreateSubnet", "VpcId", w.vpc, "CidrBlock", "10.0.0.0/19", "AvailabilityZone", region+"a")
	w.gateway = w.plant("CreateInternetGateway")
	w.plant("AttachInternetGateway", "VpcId", w.vpc, "InternetGatewayId", w.gateway)
	w.table = w.plant("CreateRouteTable", "VpcId", w.vpc)
	w.plant("CreateRoute", "RouteTableId", w.table, "DestinationCidrBlock", "0.0.0.0/0", "GatewayId", w.gateway)
	w.plant("AssociateRouteTable", "RouteTableId", w.table, "SubnetId", w.subnet)
	w.group = w.plant("CreateSecurityGroup", "VpcId", w.vpc, "GroupName", "nodes", "GroupDescription", "nodes")
	w.sim.Do(func() { w.image = w.sim.Region(region).Parameter("/aws/service/debian/release/12/latest/amd64") })
	return w
}

func (w *fixture) plant(action string, params ...string) string {
	w.t.Helper()
	id, err := w.sim.Plant(region, "ec2", action, params...)
	testenv.Must(w.t, err)
	return id
}

// slow keeps whatever starts from now on in its passing state.
func (w *fixture) slow() { w.sim.Do(func() {}); w.box.SetDelayScale(float64(time.Hour / time.Second)) }

// call makes a call that must succeed.
func call[In, Out, Option any](w *fixture, method func(context.Context, *In, ...Option) (*Out, error), in In) *Out {
	w.t.Helper()
	out, err := method(w.ctx, &in)
	testenv.Must(w.t, err)
	return out
}

// refused makes a call that must fail with a code, which may go on with a colon and a part of the message.
func refused[In, Out, Option any](w *fixture, want string, method func(context.Context, *In, ...Option) (*Out, error), in In) {
	w.t.Helper()
	_, err := method(w.ctx, &in)
	code, part, _ := strings.Cut(want, ": ")
	if e, ok := errors.AsType[smithy.APIError](err); !ok || e.ErrorCode() != code || !strings.Contains(e.ErrorMessage(), part) {
		w.t.Errorf("got %v, want %s", err, want)
	}
}

func equal[T any](w *fixture, got, want T) {
	w.t.Helper()
	if !reflect.DeepEqual(got, want) {
		w.t.Errorf("got %+v, want %+v", got, want)
	}
}

type launch = ec2.RunInstancesInput

// launch returns a launch of n machines with public addresses, after changes.
func (w *fixture) launch(n int32, changes ...func(*launch)) launch {
	in := launch{
		ImageId: &w.image, InstanceType: "t3.medium", MinCount: &n, MaxCount: &n,
		NetworkInterfaces: []types.InstanceNetworkInterfaceSpecification{
			{DeviceIndex: new(int32(0)), SubnetId: &w.subnet, Groups: []string{w.group}, AssociatePublicIpAddress: new(true)},
		},
	}
	for _, change := range changes {
		change(&in)
	}
	return in
}

func (w *fixture) run(changes ...func(*launch)) string {
	w.t.Helper()
	return *call(w, w.RunInstances, w.launch(1, changes...)).Instances[0].InstanceId
}

func (w *fixture) instance(id string) types.Instance {
	w.t.Helper()
	return call(w, w.DescribeInstances, ec2.DescribeInstancesInput{InstanceIds: []string{id}}).Reservations[0].Instances[0]
}

func (w *fixture) count(filters ...types.Filter) (n int) {
	w.t.Helper()
	for _, r := range call(w, w.DescribeInstances, ec2.DescribeInstancesInput{Filters: filters}).Reservations {
		n += len(r.Instances)
	}
	return n
}

func filter(name string, values ...string) types.Filter {
	return types.Filter{Name: &name, Values: values}
}

func tagged(key, value string, kinds ...types.ResourceType) (specs []types.TagSpecification) {
	for _, kind := range kinds {
		specs = append(specs, types.TagSpecification{ResourceType: kind, Tags: []types.Tag{{Key: &key, Value: &value}}})
	}
	return specs
}

func ssh(cidrs ...string) []types.IpPermission {
	p := types.IpPermission{IpProtocol: new("tcp"), FromPort: new(int32(22)), ToPort: new(int32(22))}
	for _, cidr := range cidrs {
		p.IpRanges = append(p.IpRanges, types.IpRange{CidrIp: &cidr})
	}
	return []types.IpPermission{p}
}

func trusting(kind, name string) *string {
	return new(fmt.Sprintf(`{"Version": "2012-10-17", "Statement": {"Effect": "Allow", "Principal": {%q: %q}, "Action": "sts:AssumeRole"}}`, kind, name))
}
