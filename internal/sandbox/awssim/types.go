package awssim

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// InstanceType is a size of machine.
type InstanceType struct {
	Name       string   `xml:"instanceType"`
	Current    bool     `xml:"currentGeneration"`
	Arch       string   `xml:"processorInfo>supportedArchitectures>item"`
	VCPUs      int      `xml:"vCpuInfo>defaultVCpus"`
	MemoryMiB  int      `xml:"memoryInfo>sizeInMiB"`
	Interfaces int      `xml:"networkInfo>maximumNetworkInterfaces"`
	Addresses  int      `xml:"networkInfo>ipv4AddressesPerInterface"`
	IPv6       bool     `xml:"networkInfo>ipv6Supported"`
	ENA        string   `xml:"networkInfo>enaSupport"`
	NVMe       string   `xml:"ebsInfo>nvmeSupport"`
	Hypervisor string   `xml:"hypervisor,omitempty"`
	Metal      bool     `xml:"bareMetal"`
	Burstable  bool     `xml:"burstablePerformanceSupported"`
	Storage    bool     `xml:"instanceStorageSupported"`
	Usage      []string `xml:"supportedUsageClasses>item"`
	RootDevice string   `xml:"supportedRootDeviceTypes>item"`
	Virtual    string   `xml:"supportedVirtualizationTypes>item"`
	GPU        *gpu     `xml:"gpuInfo"`
	Inference  *gpu     `xml:"inferenceAcceleratorInfo"`
}

type gpu struct {
	Manufacturer string `xml:"gpus>item>manufacturer"`
	Count        int    `xml:"gpus>item>count"`
}

func (t *InstanceType) fields() fields {
	yes, n := strconv.FormatBool, strconv.Itoa
	return fields{
		"instance-type": {t.Name}, "current-generation": {yes(t.Current)}, "processor-info.supported-architecture": {t.Arch},
		"vcpu-info.default-vcpus": {n(t.VCPUs)}, "memory-info.size-in-mib": {n(t.MemoryMiB)}, "hypervisor": {t.Hypervisor},
		"network-info.maximum-network-interfaces": {n(t.Interfaces)}, "network-info.ena-support": {t.ENA},
		"network-info.ipv6-supported": {yes(t.IPv6)}, "ebs-info.nvme-support": {t.NVMe}, "bare-metal": {yes(t.Metal)},
		"burstable-performance-supported": {yes(t.Burstable)}, "instance-storage-supported": {yes(t.Storage)},
		"supported-usage-class": t.Usage, "supported-root-device-type": {t.RootDevice}, "supported-virtualization-type": {t.Virtual},
	}
}

// size is a type's processors, interfaces, and addresses on each.
type size struct {
	name                         string
	vcpus, interfaces, addresses int
}

// instanceTypes returns the common families, with their true sizes.
func instanceTypes() []*InstanceType {
	sizes := []size{
		{"medium", 1, 2, 4}, {"large", 2, 3, 10}, {"xlarge", 4, 4, 15}, {"2xlarge", 8, 4, 15}, {"4xlarge", 16, 8, 30},
		{"8xlarge", 32, 8, 30}, {"12xlarge", 48, 8, 30}, {"16xlarge", 64, 15, 50}, {"24xlarge", 96, 15, 50},
	}
	burstable := []size{{"nano", 2, 2, 2}, {"micro", 2, 2, 2}, {"small", 2, 3, 4}, {"medium", 2, 3, 6}, {"large", 2, 3, 12}, sizes[2], sizes[3]}
	var all []*InstanceType
	add := func(family string, s size, memory int) *InstanceType {
		t := &InstanceType{
			Name: family + "." + s.name, Current: true, Arch: "x86_64", VCPUs: s.vcpus, MemoryMiB: memory, Interfaces: s.interfaces,
			Addresses: s.addresses, IPv6: true, ENA: "required", NVMe: "required", Hypervisor: "nitro", Burstable: family[0] == 't',
			Storage: strings.Contains(family, "d"), Usage: []string{"on-demand", "spot"}, RootDevice: "ebs", Virtual: "hvm",
		}
		if family[2:] == "g" {
			t.Arch = "arm64"
		}
		if family == "t2" || family == "m4" {
			t.ENA, t.NVMe, t.Hypervisor, t.Current = "unsupported", "unsupported", "xen", family == "t2"
		}
		all = append(all, t)
		return t
	}
	for family := range strings.FieldsSeq("t2 t3 t3a t4g") {
		for i, s := range burstable {
			if family == "t2" && i < 3 {
				s.vcpus = 1
			}
			add(family, s, 512<<i)
		}
	}
	for family, span := range map[string][]size{
		"m4": sizes[1:5], "m5": sizes[1:], "m5a": sizes[1:], "m5d": sizes[1:], "m6a": sizes[1:], "m6i": sizes[1:], "m7i": sizes[1:], "m7a": sizes,
		"m6g": sizes[:8], "m7g": sizes[:8], "c5": sizes[1:5], "c6a": sizes[1:], "c6i": sizes[1:], "c7i": sizes[1:], "c6g": sizes[:8], "c7g": sizes[:8],
		"r5": sizes[1:], "r6i": sizes[1:], "r7i": sizes[1:], "r6g": sizes[:8], "r7g": sizes[:8],
	} {
		for _, s := range span {
			add(family, s, s.vcpus*map[byte]int{'c': 2048, 'm': 4096, 'r': 8192}[family[0]])
		}
	}
	for _, s := range sizes[2:5] {
		add("g4dn", s, s.vcpus*4096).GPU = &gpu{"NVIDIA", 1}
		add("g5", s, s.vcpus*4096).GPU = &gpu{"NVIDIA", 1}
	}
	add("inf2", sizes[2], 16384).Inference = &gpu{"AWS", 1}
	metal := add("m5", size{"metal", 96, 15, 50}, 96*4096)
	metal.Metal, metal.Hypervisor = true, ""
	// AWS lists them in no order that means anything.
	slices.SortFunc(all, func(a, b *InstanceType) int { return cmp.Compare(digest([]byte(a.Name)), digest([]byte(b.Name))) })
	return all
}

// InstanceType looks a type up.
func (r *Region) InstanceType(name string) *InstanceType {
	if at := slices.IndexFunc(r.types, func(t *InstanceType) bool { return t.Name == name }); at >= 0 {
		return r.types[at]
	}
	return nil
}

// Offers reports whether a zone has a type. The oldest zone of us-east-1 has no Nitro types, and the third zone of
// each region lacks the newest AMD family and the accelerators.
func (r *Region) Offers(zone string, t *InstanceType) bool {
	if zone == "us-east-1e" {
		return t.Hypervisor == "xen"
	}
	scarce := strings.HasPrefix(t.Name, "m7a.") || t.GPU != nil && strings.HasPrefix(t.Name, "g5.") || t.Inference != nil
	return !scarce || len(r.Zones) < 3 || zone != r.Zones[2].Name
}

func catalogActions() map[string]Action {
	return map[string]Action{
		"DescribeInstanceTypes":         {Do: (*Call).describeTypes},
		"DescribeInstanceTypeOfferings": {Do: (*Call).describeOfferings},
		"DescribeSpotPriceHistory":      {Do: (*Call).describeSpotPrices},
		"DescribeImages":                {Do: (*Call).describeImages},
	}
}

func (c *Call) describeTypes() (any, error) {
	names := c.Params.Strings("InstanceType")
	if unknown := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return c.InstanceType(name) != nil }); len(unknown) > 0 {
		return nil, refuse("InvalidInstanceType", "The following supplied instance types do not exist: [%s]", strings.Join(unknown, ", "))
	}
	if len(names) > 100 {
		return nil, invalid("At most 100 instance types can be given")
	}
	types := slices.DeleteFunc(slices.Clone(c.types), func(t *InstanceType) bool { return names != nil && !slices.Contains(names, t.Name) })
	return describeFixed(c, "instanceTypeSet", types, &InstanceType{}, 100, 100)
}

type offering struct {
	Type     string `xml:"instanceType"`
	Kind     string `xml:"locationType"`
	Location string `xml:"location"`
}

func (o offering) fields() fields { return fields{"instance-type": {o.Type}, "location": {o.Location}} }

func (c *Call) describeOfferings() (any, error) {
	kind := cmp.Or(c.Params.Str("LocationType"), "region")
	var all []offering
	for _, t := range c.types {
		for i, z := range c.Zones {
			location, ok := map[string]string{"region": c.Name, "availability-zone": z.Name, "availability-zone-id": z.ID}[kind]
			if !ok {
				return nil, invalid("Value (%s) for parameter locationType is invalid.", kind)
			}
			if c.Offers(z.Name, t) && (kind != "region" || i == 0) {
				all = append(all, offering{t.Name, kind, location})
			}
		}
	}
	return describeFixed(c, "instanceTypeOfferingSet", all, offering{}, 1000, 1000)
}
