package eks

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"sigs.k8s.io/yaml"

	"github.com/strake-k8s/strake/internal/provider/aws"
)

// hopLimitTag is on a launch template that was made with a default hop limit of 1. Earlier releases' default was 2, and
// the pods of such a pool may rely on the node's role.
const hopLimitTag = aws.TagPrefix + "default-hop-limit"

// inheritsHopLimit reports whether a pool's pods reach the metadata service only because they always have.
func (t launchTemplate) inheritsHopLimit() bool {
	return t.pool.Metadata.HopLimit == 0 && t.seen != nil && t.seen.tags[hopLimitTag] == "" && hopLimitOf(t.seen.data) != 1
}

func hopLimitOf(data *ec2types.ResponseLaunchTemplateData) int32 {
	return sdk.ToInt32(cmp.Or(data.MetadataOptions, &ec2types.LaunchTemplateInstanceMetadataOptions{}).HttpPutResponseHopLimit)
}

func (t launchTemplate) metadataOptions() *ec2types.LaunchTemplateInstanceMetadataOptionsRequest {
	options := &ec2types.LaunchTemplateInstanceMetadataOptionsRequest{
		HttpTokens: ec2types.LaunchTemplateHttpTokensStateRequired, HttpPutResponseHopLimit: new(int32(cmp.Or(t.pool.Metadata.HopLimit, 1))),
	}
	if t.inheritsHopLimit() {
		options.HttpPutResponseHopLimit = new(int32(2))
	}
	if t.pool.Metadata.AllowV1 {
		options.HttpTokens = ec2types.LaunchTemplateHttpTokensStateOptional
	}
	return options
}

func (p *planner) warnOfOpenMetadata() {
	if len(p.openPools) > 0 {
		p.warn("pods can take the nodes' IAM role in these pools, which keep a metadata hop limit of 2: %s. Give such pods a role under "+
			"provider.eks.serviceAccounts, then set the pool's eks.metadata.hopLimit to 1, which replaces its nodes", strings.Join(p.openPools, ", "))
	}
}

// readGivenTemplates reads the launch templates that pools name, and files them by pool.
func (c *cloud) readGivenTemplates(ctx context.Context, w *observed) (err error) {
	names := slices.DeleteFunc(sortedKeys(c.Pools), func(name string) bool { return c.Pools[name].EKS.LaunchTemplate == nil })
	w.givenTemplates, err = describeEach(ctx, names, func(ctx context.Context, name string) (*ec2types.ResponseLaunchTemplateData, error) {
		t := c.Pools[name].EKS.LaunchTemplate
		out, err := c.session.EC2.DescribeLaunchTemplateVersions(ctx, &ec2.DescribeLaunchTemplateVersionsInput{
			LaunchTemplateId: optional(t.ID), LaunchTemplateName: optional(t.Name), Versions: []string{strconv.Itoa(t.Version)},
		})
		if err != nil || len(out.LaunchTemplateVersions) == 0 {
			return nil, err
		}
		return out.LaunchTemplateVersions[0].LaunchTemplateData, nil
	})
	return err
}

// checkGivenTemplate says what a pool's new nodes lack because the user's template takes the place of Strake's.
func (p *planner) checkGivenTemplate(pool pool) {
	data := p.seen.givenTemplates[pool.name]
	if data == nil {
		return
	}
	options := cmp.Or(data.MetadataOptions, &ec2types.LaunchTemplateInstanceMetadataOptions{})
	if hopLimitOf(data) != 1 || options.HttpTokens != ec2types.LaunchTemplateHttpTokensStateRequired {
		p.warn("pods of pool %s may take the nodes' IAM role: give its launch template HttpTokens required and HttpPutResponseHopLimit 1", pool.name)
	}
	if len(data.BlockDeviceMappings) == 0 || slices.ContainsFunc(data.BlockDeviceMappings, func(m ec2types.LaunchTemplateBlockDeviceMapping) bool {
		return m.Ebs != nil && !sdk.ToBool(m.Ebs.Encrypted)
	}) {
		p.warn("the disks of pool %s are not encrypted unless the account encrypts by default: set Encrypted in its launch template", pool.name)
	}
}

// readHostNetwork asks whether the EBS driver that would be installed can run its node pods on the host's network.
func (c *cloud) readHostNetwork(ctx context.Context, w *observed) error {
	offered := w.offers[ebsDriver]
	version := cmp.Or(c.eks.Addons[ebsDriver].Version, offered.standard)
	if w.addons[ebsDriver] != nil || !slices.Contains(offered.versions, version) {
		return nil
	}
	out, err := c.api.DescribeAddonConfiguration(ctx, &eks.DescribeAddonConfigurationInput{AddonName: new(ebsDriver), AddonVersion: &version})
	if err != nil {
		return err
	}
	var schema struct {
		Properties struct {
			Node struct {
				Properties struct{ HostNetwork json.RawMessage }
			}
			Sidecars struct {
				Properties struct {
					NodeDriverRegistrar struct {
						Properties struct{ HealthPort json.RawMessage }
					}
				}
			}
		}
	}
	_ = json.Unmarshal([]byte(sdk.ToString(out.ConfigurationSchema)), &schema) // A schema of another shape offers no such setting.
	w.offersHostNetwork = schema.Properties.Node.Properties.HostNetwork != nil &&
		schema.Properties.Sidecars.Properties.NodeDriverRegistrar.Properties.HealthPort != nil
	return nil
}

// ebsHealthPort replaces 9809, which the EFS driver's node pods hold on the host's network.
const ebsHealthPort = 9829

// ebsDefaults puts a new EBS driver's node pods on the host's network, where a hop limit of 1 lets them read how many
// volumes their instance can attach. A driver that exists keeps these defaults if it has them.
func (p *planner) ebsDefaults(seen *types.Addon) map[string]any {
	wanted := p.seen.offersHostNetwork
	if seen != nil {
		var have struct {
			Sidecars struct{ NodeDriverRegistrar struct{ HealthPort int } }
		}
		_ = yaml.Unmarshal([]byte(sdk.ToString(seen.ConfigurationValues)), &have) // Values that cannot be read count as none.
		wanted = have.Sidecars.NodeDriverRegistrar.HealthPort == ebsHealthPort
	}
	if !wanted {
		return map[string]any{}
	}
	return map[string]any{
		"node":     map[string]any{"hostNetwork": true},
		"sidecars": map[string]any{"nodeDriverRegistrar": map[string]any{"healthPort": ebsHealthPort}},
	}
}
