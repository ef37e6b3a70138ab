package aws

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
)

// Image is an AMI.
type Image struct {
	ID, Name string
	Arch     v1.Arch
	// RootDevice is the name under which its root volume is attached, and RootGiB the least size of that volume.
	RootDevice string
	RootGiB    int32
}

// ImageQuery asks for an image.
type ImageQuery struct {
	// Name is an id, an alias such as debian-12, or a pattern for the image's name.
	Name string
	// Arch may be empty for an id.
	Arch v1.Arch
	// Owners are the accounts that are trusted. By default those of Debian and Canonical are, and for all but an alias
	// also the account itself.
	Owners []string
}

// official returns the name pattern of an alias, or "".
func official(alias string, arch v1.Arch) string {
	word := "amd64"
	if arch == v1.ARM64 {
		word = "arm64"
	}
	switch alias {
	case "debian-12", "debian-13":
		return alias + "-" + word + "-2*"
	case "ubuntu-22.04":
		return "ubuntu/images/hvm-ssd/ubuntu-jammy-22.04-" + word + "-server-*"
	case "ubuntu-24.04":
		return "ubuntu/images/hvm-ssd-gp3/ubuntu-noble-24.04-" + word + "-server-*"
	case "ubuntu-26.04":
		return "ubuntu/images/hvm-ssd-gp3/ubuntu-resolute-26.04-" + word + "-server-*"
	}
	return ""
}

func publishers(region string) []string {
	switch Partition(region) {
	case "aws-cn":
		return []string{"837727238323"}
	case "aws-us-gov":
		return []string{"513442679011"}
	}
	return []string{"136693071363", "099720109477"}
}

// FindImage returns the newest image that fits.
func (s *Session) FindImage(ctx context.Context, query ImageQuery) (Image, error) {
	pattern := official(query.Name, query.Arch)
	input := &ec2.DescribeImagesInput{Owners: query.Owners, Filters: Where("state", "available")}
	if len(input.Owners) == 0 {
		if input.Owners = publishers(s.Region()); pattern == "" {
			input.Owners = append(input.Owners, "self")
		}
	}
	what := query.Name
	if IsID(query.Name, "ami") {
		input.Filters, input.IncludeDeprecated = append(input.Filters, Where("image-id", query.Name)...), new(true)
	} else {
		input.Filters = slices.Concat(input.Filters, Where("name", cmp.Or(pattern, query.Name)), Where("architecture", string(query.Arch)))
		what += " for " + string(query.Arch)
	}
	images, err := All(ctx, ec2.NewDescribeImagesPaginator(s.EC2, input), func(page *ec2.DescribeImagesOutput) []types.Image { return page.Images })
	if err != nil {
		return Image{}, err
	}
	if len(images) == 0 {
		return Image{}, fmt.Errorf("%s has no image %s from a trusted owner (%s)", s.Region(), what, strings.Join(input.Owners, ", "))
	}
	newest := slices.MaxFunc(images, func(a, b types.Image) int {
		return cmp.Or(cmp.Compare(sdk.ToString(a.CreationDate), sdk.ToString(b.CreationDate)), cmp.Compare(sdk.ToString(a.Name), sdk.ToString(b.Name)))
	})
	image := Image{
		ID: sdk.ToString(newest.ImageId), Name: sdk.ToString(newest.Name), Arch: v1.Arch(newest.Architecture),
		RootDevice: sdk.ToString(newest.RootDeviceName),
	}
	for _, mapping := range newest.BlockDeviceMappings {
		if sdk.ToString(mapping.DeviceName) == image.RootDevice && mapping.Ebs != nil {
			image.RootGiB = sdk.ToInt32(mapping.Ebs.VolumeSize)
		}
	}
	return image, nil
}

// IsID reports whether text is the id of an object of EC2's with that prefix, such as vpc.
func IsID(text, prefix string) bool {
	digits, ok := strings.CutPrefix(text, prefix+"-")
	return ok && len(digits) >= 8 && strings.Trim(digits, "0123456789abcdef") == ""
}
