package ec2

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/provider/aws"
)

// shape is what a node needs of its instance type. If the node names a type, the other fields only validate it.
type shape struct {
	named string
	arch  v1.Arch
	// cpu and mib are 0 where the file leaves them out.
	cpu, mib   int64
	exact      bool
	generation string
	ena        string
	interfaces int32
}

func (c *cloud) shapeOf(node config.Node) shape {
	needs := node.EC2.Requirements
	s := shape{
		named: node.Machine.Type, arch: node.Machine.Arch, cpu: node.Machine.CPU.Value(), mib: (node.Machine.Memory.Value() + 1<<20 - 1) >> 20,
		exact: is(needs.Exact), generation: string(needs.Generation), interfaces: int32(min(needs.Interfaces, 1<<16)),
	}
	for _, kind := range needs.ENA {
		s.ena += string(kind) + " "
	}
	if s.named == "" {
		s.generation, s.ena = cmp.Or(s.generation, "current"), cmp.Or(s.ena, "required supported")
	}
	return s
}

// pin returns the value of tagType.
func (s shape) pin(instanceType string) string {
	return instanceType + " " + aws.Hash(8, fmt.Sprint(s.named, s.arch, s.cpu, s.mib, s.exact, s.generation, s.ena, s.interfaces))
}

// pinned returns the type that was chosen for a machine, if the node still asks the same.
func (s shape) pinned(m *machine) string {
	if chosen, _, _ := strings.Cut(m.tags[tagType], " "); m.tags[tagType] == s.pin(chosen) {
		return chosen
	}
	return ""
}

func (s shape) String() string {
	if s.named != "" {
		return "type " + s.named + " that meets machine.arch and ec2.requirements"
	}
	return fmt.Sprintf("%s type with %d cores and %d MiB that meets ec2.requirements", s.arch, cmp.Or(s.cpu, 2), cmp.Or(s.mib, 4096))
}

func archOf(t types.InstanceTypeInfo) v1.Arch {
	for _, arch := range t.ProcessorInfo.SupportedArchitectures {
		if arch == types.ArchitectureTypeX8664 || arch == types.ArchitectureTypeArm64 {
			return v1.Arch(arch)
		}
	}
	return ""
}

func (s shape) fits(t types.InstanceTypeInfo) bool {
	arch, cpu, mib := archOf(t), int64(sdk.ToInt32(t.VCpuInfo.DefaultVCpus)), sdk.ToInt64(t.MemoryInfo.SizeInMiB)
	current := sdk.ToBool(t.CurrentGeneration)
	switch {
	case arch == "" || cmp.Or(s.arch, arch) != arch, s.generation == "current" && !current, s.generation == "previous" && current,
		s.ena != "" && !slices.Contains(strings.Fields(s.ena), string(t.NetworkInfo.EnaSupport)),
		sdk.ToInt32(t.NetworkInfo.MaximumNetworkInterfaces) < s.interfaces:
		return false
	case s.named != "":
		return string(t.InstanceType) == s.named
	// These types cost extra, so a request for only cores and memory never picks them.
	case sdk.ToBool(t.BareMetal), t.GpuInfo != nil, t.FpgaInfo != nil, t.InferenceAcceleratorInfo != nil, t.NeuronInfo != nil,
		t.MediaAcceleratorInfo != nil:
		return false
	case s.exact && (s.cpu != 0 && cpu != s.cpu || s.mib != 0 && mib != s.mib):
		return false
	}
	return cpu >= cmp.Or(s.cpu, 2) && mib >= cmp.Or(s.mib, 4096)
}

// rank orders types from the smallest up. Among equals, the plainest and newest of the general families comes first.
func rank(t types.InstanceTypeInfo) []int64 {
	family, _, _ := strings.Cut(string(t.InstanceType), ".")
	class := family[:max(0, strings.IndexAny(family, "0123456789"))]
	extras := strings.TrimLeft(family[len(class):], "0123456789")
	var generation int64
	_, _ = fmt.Sscanf(family[len(class):], "%d", &generation) // A family without a number is the oldest.
	var special, bursts int64
	if !slices.Contains([]string{"c", "m", "r", "t"}, class) {
		special = 1
	}
	if sdk.ToBool(t.BurstablePerformanceSupported) {
		bursts = 1
	}
	return []int64{
		int64(sdk.ToInt32(t.VCpuInfo.DefaultVCpus)), sdk.ToInt64(t.MemoryInfo.SizeInMiB), special, int64(max(1, len(extras))), bursts, -generation,
	}
}

// offer is a type with the zones that have it.
type offer struct {
	name  string
	arch  v1.Arch
	zones []string
}

// catalog asks for types and images, once for each question.
type catalog struct {
	session *aws.Session
	types   map[string][]types.InstanceTypeInfo
	offers  map[shape][]offer
	images  map[string]imageAnswer
}

type imageAnswer struct {
	image aws.Image
	err   error
}

// mostOffers is what one filter takes.
const mostOffers = 200

// offered returns the types that fit a shape, the best first.
func (k *catalog) offered(ctx context.Context, s shape) ([]offer, error) {
	if offers, asked := k.offers[s]; asked {
		return offers, nil
	}
	all, err := k.list(ctx, s)
	if err != nil {
		return nil, err
	}
	fitting := slices.DeleteFunc(slices.Clone(all), func(t types.InstanceTypeInfo) bool { return !s.fits(t) })
	slices.SortFunc(fitting, func(a, b types.InstanceTypeInfo) int {
		return cmp.Or(slices.Compare(rank(a), rank(b)), cmp.Compare(a.InstanceType, b.InstanceType))
	})
	var offers []offer
	var names []string
	for _, t := range fitting[:min(len(fitting), mostOffers)] {
		offers, names = append(offers, offer{name: string(t.InstanceType), arch: archOf(t)}), append(names, string(t.InstanceType))
	}
	if k.offers[s] = offers; len(offers) == 0 {
		return nil, nil
	}
	pager := ec2.NewDescribeInstanceTypeOfferingsPaginator(k.session.EC2, &ec2.DescribeInstanceTypeOfferingsInput{
		LocationType: types.LocationTypeAvailabilityZone, Filters: aws.Where("instance-type", names...),
	})
	offerings, err := aws.All(ctx, pager, func(page *ec2.DescribeInstanceTypeOfferingsOutput) []types.InstanceTypeOffering {
		return page.InstanceTypeOfferings
	})
	for _, offering := range offerings {
		if i := slices.Index(names, string(offering.InstanceType)); i >= 0 {
			offers[i].zones = append(offers[i].zones, sdk.ToString(offering.Location))
		}
	}
	return offers, err
}

func (k *catalog) list(ctx context.Context, s shape) (all []types.InstanceTypeInfo, err error) {
	key := cmp.Or(s.named, string(s.arch))
	if all, asked := k.types[key]; asked {
		return all, nil
	}
	input := &ec2.DescribeInstanceTypesInput{Filters: aws.Where("processor-info.supported-architecture", string(s.arch))}
	if s.named != "" {
		input = &ec2.DescribeInstanceTypesInput{InstanceTypes: []types.InstanceType{types.InstanceType(s.named)}}
	}
	all, err = aws.All(ctx, ec2.NewDescribeInstanceTypesPaginator(k.session.EC2, input),
		func(page *ec2.DescribeInstanceTypesOutput) []types.InstanceTypeInfo { return page.InstanceTypes })
	k.types[key] = all
	return all, aws.Ignore(err, "InvalidInstanceType", "InvalidInstanceType.NotFound")
}

func (k *catalog) image(ctx context.Context, name string, arch v1.Arch, owners []string) (aws.Image, error) {
	key := fmt.Sprint(name, arch, owners)
	answer, asked := k.images[key]
	if !asked {
		answer.image, answer.err = k.session.FindImage(ctx, aws.ImageQuery{Name: name, Arch: arch, Owners: owners})
		if answer.err == nil && answer.image.Arch != arch {
			answer.err = fmt.Errorf("the image %s is for %s, and the machine for %s: change image or machine", name, answer.image.Arch, arch)
		}
		k.images[key] = answer
	}
	return answer.image, answer.err
}
