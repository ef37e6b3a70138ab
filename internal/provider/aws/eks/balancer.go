package eks

import (
	"os"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube/addon"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/aws"
	"github.com/strake-k8s/strake/internal/provider/aws/role"
	"github.com/strake-k8s/strake/internal/provider/aws/vpc"
	"github.com/strake-k8s/strake/internal/release"
)

// balancerChart is also the name of the controller's Deployment and service account.
const balancerChart = "aws-load-balancer-controller"

// balancerAddon is also the name of its Helm release.
var balancerAddon = addon.NameOf(config.LoadBalancer)

func (f file) balancerOnFargate() bool {
	return f.onFargate(map[string]string{"app.kubernetes.io/name": balancerChart, "app.kubernetes.io/instance": balancerAddon})
}

// balancerController returns the chart of AWS's load balancer controller.
func (p *planner) balancerController() provider.Addon {
	// Its pods cannot reach the metadata service, so they are told the region and the VPC. Without keepTLSSecret each
	// rendering would have another certificate for the webhooks.
	values := v1.Object{"clusterName": p.Name, "region": p.eks.Region, "fullnameOverride": balancerChart, "keepTLSSecret": true}
	// It may run where CoreDNS does.
	values["tolerations"] = []any{map[string]any{"key": "CriticalAddonsOnly", "operator": "Exists"}}
	if p.eks.VPC != nil {
		values["vpcId"] = p.vpcID()
	} else {
		// A VPC that this plan makes has no id yet.
		values["vpcTags"] = map[string]any{aws.TagCluster: p.Name, aws.TagAddress: string(vpc.Address)}
	}
	if p.eks.VPCCNI.IPv6 {
		values["defaultTargetType"] = "ip"
	}
	if p.accounts()[balancerAccount].IRSA {
		values["serviceAccount"] = map[string]any{"annotations": map[string]any{roleAnnotation: p.accountRoleARN(balancerAccount)}}
	}
	helm := v1.Helm{Repo: "https://aws.github.io/eks-charts", Chart: balancerChart, Version: release.Newest().Addons.AWSLoadBalancerChart, Values: values}
	if folder := os.Getenv("STRAKE_LOAD_BALANCER_CHART"); folder != "" {
		helm = v1.Helm{Chart: folder, Values: values}
	}
	return provider.Addon{Addon: v1.Addon{Namespace: metav1.NamespaceSystem, Helm: &helm}}
}

// checkBalancerController refuses a cluster where it could not run. Its webhook would then let no Service be created.
func (p *planner) checkBalancerController() {
	if !p.brings(config.LoadBalancer) {
		if slices.ContainsFunc(p.resources, func(r engine.Resource) bool {
			return r.Address == role.Address(accountRole(balancerAccount)) && r.Action == engine.Delete
		}) {
			p.warn("the load balancer controller loses its role. The load balancers that it made stay, are billed, and no longer follow the nodes. " +
				"To be rid of them, delete their Services and Ingresses first")
		}
		return
	}
	if _, ok := p.addons()[vpcCNI]; !ok {
		p.refuse("kubernetes.loadBalancer needs vpc-cni, since the control plane reaches no webhook on another pod network: "+
			"install the chart %s under addons, with hostNetwork", balancerChart)
	}
	if !p.balancerOnFargate() && !slices.ContainsFunc(p.pools(), func(p pool) bool { return p.systemNodes() > 0 }) {
		p.refuse("kubernetes.loadBalancer has nowhere to run: add a pool that has nodes and no taint, or a Fargate profile for kube-system")
	}
}
