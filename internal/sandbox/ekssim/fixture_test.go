package ekssim

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/aws/smithy-go"

	"github.com/strake-k8s/strake/internal/sandbox"
	"github.com/strake-k8s/strake/internal/sandbox/awssim"
	"github.com/strake-k8s/strake/internal/testenv"
)

const home = "eu-west-1"

// fixture is an account with a network and roles, and AWS's own clients for it.
type fixture struct {
	*testing.T

	box    *sandbox.Sandbox
	cloud  *awssim.Sim
	sim    *Sim
	config aws.Config
	eks    *eks.Client

	name    *string
	vpc     string
	subnets []string

	clusterRole, nodeRole string
}

func newWorld(t *testing.T, options sandbox.Options) *fixture {
	t.Helper()
	box, err := sandbox.Start(t.Context(), options)
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, box.Close()) })
	w := &fixture{T: t, box: box, cloud: awssim.New(box), name: new("demo")}
	box.Add(w.cloud)
	w.sim = New(t.Context(), w.cloud)
	w.config = aws.Config{
		Region: home, BaseEndpoint: &box.URL, RetryMaxAttempts: 1,
		Credentials: credentials.NewStaticCredentialsProvider(awssim.AccessKey, awssim.SecretKey, ""),
	}
	w.eks = eks.NewFromConfig(w.config)
	w.vpc = w.plant("ec2", "CreateVpc", "CidrBlock", "10.0.0.0/16")
	w.plant("ec2", "ModifyVpcAttribute", "VpcId", w.vpc, "EnableDnsHostnames.Value", "true")
	for i, zone := range "abc" {
		w.subnets = append(w.subnets, w.plant("ec2", "CreateSubnet", "VpcId", w.vpc, "CidrBlock", fmt.Sprintf("10.0.%d.0/24", i), "AvailabilityZone", home+string(zone)))
	}
	w.clusterRole = w.role("cluster", `{"Service": "eks.amazonaws.com"}`, "AmazonEKSClusterPolicy")
	w.nodeRole = w.role("node", `{"Service": "ec2.amazonaws.com"}`, "AmazonEKSWorkerNodePolicy")
	return w
}

func (w *fixture) plant(service, action string, params ...string) string {
	w.Helper()
	id, err := w.cloud.Plant(home, service, action, params...)
	testenv.Must(w, err)
	return id
}

func (w *fixture) role(name, principal string, policies ...string) string {
	w.Helper()
	w.plant("iam", "CreateRole", "RoleName", name, "Path", "/team/", "AssumeRolePolicyDocument",
		`{"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": ["sts:AssumeRole", "sts:TagSession"], "Principal": `+principal+`}]}`)
	for _, policy := range policies {
		w.plant("iam", "AttachRolePolicy", "RoleName", name, "PolicyArn", "arn:aws:iam::aws:policy/"+policy)
	}
	return "arn:aws:iam::" + awssim.Account + ":role/team/" + name
}

// must returns a call's output.
func must[T any](out T, err error) T {
	if err != nil {
		panic(err)
	}
	return out
}

// refused returns a check that a call failed with a code, or with "CODE: part of its message".
func (w *fixture) refused(want string) func(any, error) {
	return func(_ any, err error) {
		w.Helper()
		code, part, _ := strings.Cut(want, ": ")
		if got, ok := errors.AsType[smithy.APIError](err); !ok || got.ErrorCode() != code || !strings.Contains(got.ErrorMessage(), part) {
			w.Errorf("got %v, want %s", err, want)
		}
	}
}

// is compares values as they print.
func (w *fixture) is(want string, got ...any) {
	w.Helper()
	if text := strings.TrimSpace(fmt.Sprintln(got...)); text != want {
		w.Errorf("got %s, want %s", text, want)
	}
}

func (w *fixture) clusterInput() *eks.CreateClusterInput {
	return &eks.CreateClusterInput{
		Name: w.name, RoleArn: &w.clusterRole, Version: new("1.33"), Tags: map[string]string{"team": "a"},
		ResourcesVpcConfig: &types.VpcConfigRequest{SubnetIds: w.subnets[:2], EndpointPrivateAccess: new(true)},
		AccessConfig:       &types.CreateAccessConfigRequest{AuthenticationMode: types.AuthenticationModeApi},
	}
}

func withCluster(t *testing.T) *fixture {
	t.Helper()
	w := newWorld(t, sandbox.Options{})
	must(w.eks.CreateCluster(t.Context(), w.clusterInput()))
	return w
}

func (w *fixture) cluster() *types.Cluster {
	return must(w.eks.DescribeCluster(w.Context(), &eks.DescribeClusterInput{Name: w.name})).Cluster
}

func (w *fixture) groupInput(name string) *eks.CreateNodegroupInput {
	return &eks.CreateNodegroupInput{ClusterName: w.name, NodegroupName: &name, NodeRole: &w.nodeRole, Subnets: w.subnets}
}

func (w *fixture) nodegroup(name string) *types.Nodegroup {
	return must(w.eks.DescribeNodegroup(w.Context(), &eks.DescribeNodegroupInput{ClusterName: w.name, NodegroupName: &name})).Nodegroup
}

func (w *fixture) count(kind string) (n int) {
	for _, r := range w.box.Resources() {
		if strings.HasPrefix(r.Kind, kind) {
			n++
		}
	}
	return n
}

// template makes one for nodes that join by themselves.
func (w *fixture) template(userData string) string {
	var image string
	w.cloud.Do(func() {
		image = w.cloud.Region(home).Parameter("/aws/service/eks/optimized-ami/1.33/amazon-linux-2023/x86_64/standard/recommended/image_id")
	})
	w.plant("iam", "CreateInstanceProfile", "InstanceProfileName", "node")
	w.plant("iam", "AddRoleToInstanceProfile", "InstanceProfileName", "node", "RoleName", "node")
	return w.plant("ec2", "CreateLaunchTemplate", "LaunchTemplateName", "own", "LaunchTemplateData.ImageId", image,
		"LaunchTemplateData.InstanceType", "t3.medium", "LaunchTemplateData.IamInstanceProfile.Name", "node", "LaunchTemplateData.UserData", userData)
}
