package ec2

import (
	"encoding/json"
	"strings"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/provider/aws"
)

// statement is one of an IAM policy.
type statement struct {
	Sid, Effect string
	Action      []string
	Resource    string
	Condition   condition `json:",omitempty"`
}

// condition holds values by operator and key.
type condition map[string]map[string][]string

func equals(key string, values ...string) condition { return condition{"StringEquals": {key: values}} }

// allow takes a service's actions with spaces between them.
func allow(sid, service, actions, resource string, when condition) statement {
	s := statement{Sid: sid, Effect: "Allow", Resource: resource, Condition: when}
	for action := range strings.FieldsSeq(actions) {
		s.Action = append(s.Action, service+":"+action)
	}
	return s
}

// scope confines a policy to the objects that carry Kubernetes' tag for one cluster.
type scope struct{ region, tag string }

func (s scope) ec2(kind string) string {
	return "arn:" + aws.Partition(s.region) + ":ec2:" + s.region + ":*:" + kind + "/*"
}

func (s scope) elb() string {
	return "arn:" + aws.Partition(s.region) + ":elasticloadbalancing:" + s.region + ":*:*"
}

func (s scope) whenNew() condition { return equals("aws:RequestTag/"+s.tag, owned) }

func (s scope) whenOwned() condition { return equals("aws:ResourceTag/"+s.tag, owned) }

func (s scope) whenUsed() condition { return equals("aws:ResourceTag/"+s.tag, owned, "shared") }

// controlPlanePolicy returns the control planes' inline policy, or "" if they need none. Only equipped machines run the
// controllers.
func controlPlanePolicy(file *config.Cluster, equipped bool) string {
	s := scope{file.Provider.EC2.Region, aws.KubernetesTag(file.Name)}
	var statements []statement
	if equipped && file.Wants(config.LoadBalancer) {
		statements = s.cloudController()
	}
	if equipped && file.Wants(config.Storage) {
		statements = append(statements, s.ebsDriver()...)
	}
	if file.BackupsUseRole() {
		statements = append(statements, backupStatements(file)...)
	}
	if statements == nil {
		return ""
	}
	document, _ := json.Marshal(map[string]any{"Version": "2012-10-17", "Statement": statements}) // Strings always encode.
	return string(document)
}

// backupStatements let a control plane store and prune backups, and read none.
func backupStatements(file *config.Cluster) []statement {
	bucket, own := "arn:"+aws.Partition(file.Backup.S3.Region)+":s3:::"+file.Backup.S3.Bucket, file.BackupPrefix()+"*"
	return []statement{
		allow("StoreBackups", "s3", "PutObject DeleteObject", bucket+"/"+own, nil),
		allow("ListBackups", "s3", "ListBucket", bucket, condition{"StringLike": {"s3:prefix": {own}}}),
	}
}

// cloudController has the calls of cloud-provider-aws's node and Service controllers. Its route controller is off.
func (s scope) cloudController() []statement {
	const elb = "elasticloadbalancing"
	return []statement{
		// Until ELB has its own role in the account, it reads the network as its caller, with the last four.
		allow("ReadNetwork", "ec2", `DescribeAvailabilityZones DescribeInstances DescribeInstanceTopology DescribeRouteTables DescribeSecurityGroups
			DescribeSubnets DescribeVpcs DescribeAccountAttributes DescribeInternetGateways GetSecurityGroupsForVpc`, "*", nil),
		allow("ReadLoadBalancers", elb, `DescribeListeners DescribeLoadBalancerAttributes DescribeLoadBalancerPolicies DescribeLoadBalancers
			DescribeTargetGroupAttributes DescribeTargetGroups DescribeTargetHealth`, "*", nil),
		allow("CreateGroupsInVPC", "ec2", "CreateSecurityGroup", s.ec2("vpc"), nil),
		allow("CreateGroups", "ec2", "CreateSecurityGroup", s.ec2("security-group"), s.whenNew()),
		allow("TagNewGroups", "ec2", "CreateTags", s.ec2("security-group"), equals("ec2:CreateAction", "CreateSecurityGroup")),
		allow("ChangeRules", "ec2", "AuthorizeSecurityGroupIngress RevokeSecurityGroupIngress", s.ec2("security-group"), s.whenUsed()),
		allow("DeleteGroups", "ec2", "DeleteSecurityGroup", s.ec2("security-group"), s.whenOwned()),
		allow("CreateLoadBalancers", elb, "CreateLoadBalancer CreateTargetGroup", s.elb(), s.whenNew()),
		allow("TagNewLoadBalancers", elb, "AddTags", s.elb(), equals(elb+":CreateAction", "CreateLoadBalancer", "CreateTargetGroup", "CreateListener")),
		allow("ChangeLoadBalancers", elb, `AddTags ApplySecurityGroupsToLoadBalancer AttachLoadBalancerToSubnets ConfigureHealthCheck CreateListener
			CreateLoadBalancerListeners CreateLoadBalancerPolicy DeleteListener DeleteLoadBalancer DeleteLoadBalancerListeners DeleteTargetGroup
			DeregisterInstancesFromLoadBalancer DeregisterTargets DetachLoadBalancerFromSubnets ModifyListener ModifyLoadBalancerAttributes
			ModifyTargetGroup ModifyTargetGroupAttributes RegisterInstancesWithLoadBalancer RegisterTargets
			SetLoadBalancerPoliciesForBackendServer SetLoadBalancerPoliciesOfListener SetSecurityGroups`, s.elb(), s.whenOwned()),
		allow("FirstUse", "iam", "CreateServiceLinkedRole", "*", equals("iam:AWSServiceName", elb+".amazonaws.com")),
	}
}

// ebsDriver follows AmazonEBSCSIDriverPolicyV2, but reaches only this cluster's volumes and instances, and makes no
// snapshots, for which the add-on has no sidecar.
func (s scope) ebsDriver() []statement {
	return []statement{
		allow("ReadVolumes", "ec2", `DescribeAvailabilityZones DescribeInstances DescribeInstanceTypes DescribeSnapshots DescribeVolumes
			DescribeVolumesModifications DescribeVolumeStatus`, "*", nil),
		allow("CreateVolumes", "ec2", "CopyVolumes CreateVolume", s.ec2("volume"), s.whenNew()),
		allow("TagNewVolumes", "ec2", "CreateTags", s.ec2("volume"), equals("ec2:CreateAction", "CopyVolumes", "CreateVolume")),
		allow("ChangeVolumes", "ec2", "AttachVolume CopyVolumes CreateTags DeleteTags DeleteVolume DetachVolume ModifyVolume", s.ec2("volume"), s.whenOwned()),
		allow("AttachToNodes", "ec2", "AttachVolume DetachVolume", s.ec2("instance"), s.whenUsed()),
	}
}
