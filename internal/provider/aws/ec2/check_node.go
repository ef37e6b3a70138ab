package ec2

import (
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/provider/aws"
)

var (
	typeShape   = regexp.MustCompile(`^[a-z][a-z0-9-]*\.[a-z0-9-]+$`)
	ownerShape  = regexp.MustCompile(`^([0-9]{12}|self|amazon|aws-marketplace)$`)
	aliasShape  = regexp.MustCompile(`^(debian|ubuntu)-[0-9.]+$`)
	deviceShape = regexp.MustCompile(`^(/dev/)?(sd|xvd)[b-z]$`)
)

func (k *checker) claim(key, value string) {
	if other, taken := k.claims[value]; taken && value != "" {
		k.At("ec2", key).Failf("%s is for one node, and %s has %s already", key, other, value)
	} else {
		k.claims[value] = k.node
	}
}

func (k *checker) placement(node config.Node) {
	own := node.EC2
	if own.Zone != "" {
		k.zone(k.At("ec2", "zone"), own.Zone)
	}
	if own.Subnet != "" && k.settings.VPC == nil {
		k.At("ec2", "subnet").Failf("a subnet that exists belongs to a VPC that exists: name that under provider.ec2.vpc, or give a zone")
	}
	address, err := netip.ParseAddr(node.PrivateAddress)
	if cidr := mainRange(k.file); err == nil && (address.Is6() || k.settings.VPC == nil && cidr.IsValid() && !cidr.Contains(address)) {
		k.At("privateAddress").Failf("privateAddress %s is outside the VPC's IPv4 range", address)
	}
	switch elastic, _ := netip.ParseAddr(own.ElasticIP); {
	case own.ElasticIP == "":
	case !elastic.Is4() && !aws.IsID(own.ElasticIP, "eipalloc"):
		k.At("ec2", "elasticIP").Failf("%q is not an IPv4 address or an allocation id", own.ElasticIP)
	case isNot(own.PublicIPv4):
		k.At("ec2", "elasticIP").Failf("an Elastic IP is a public address: remove it, or publicIPv4: false")
	default:
		k.claim("elasticIP", own.ElasticIP)
	}
	k.secondAddress(own.PrivateNetworkAddress)
	for i, id := range own.SecurityGroups {
		k.group(k.At("ec2", "securityGroups", strconv.Itoa(i)), id)
	}
}

func (k *checker) bastion(node config.Node) {
	if node.SSH.Bastion == nil {
		return
	}
	if bastion := k.byName[node.SSH.Bastion.Address]; bastion != nil && (bastion.SSH.Bastion != nil || isNot(bastion.EC2.PublicIPv4)) {
		k.At("ssh", "bastion", "address").Failf("the node %s can be a bastion only if it has a public address, and no bastion itself", bastion.Name)
	}
}

func (k *checker) secondAddress(given string) {
	address, _ := netip.ParseAddr(given)
	at, second := k.At("ec2", "privateNetworkAddress"), k.settings.PrivateNetwork
	switch {
	case given == "":
	case second == nil:
		at.Failf("there is no provider.ec2.privateNetwork: add it, or use privateAddress for the main network")
	case !address.Is4():
		at.Failf("%q is not an IPv4 address", given)
	default:
		if cidr, err := netip.ParsePrefix(second.CIDR); err == nil && !cidr.Contains(address) {
			at.Failf("%s is outside privateNetwork.cidr (%s)", address, cidr)
		}
		k.claim("privateNetworkAddress", given)
	}
}

func (k *checker) machine(node config.Node) {
	own, needs := node.EC2, node.EC2.Requirements
	switch named := node.Machine.Type; {
	case named != "" && !typeShape.MatchString(named):
		k.At("machine", "type").Failf("%q is not an instance type, such as t3.medium", named)
	case needs.Interfaces < 0:
		k.At("ec2", "requirements", "interfaces").Failf("interfaces cannot be negative")
	}
	if aliases := config.Systems(); aliasShape.MatchString(node.Image) && !slices.Contains(aliases, node.Image) {
		k.At("image").Failf("there is no alias %s: use %s, an image's id, or a pattern for its name", node.Image, strings.Join(aliases, ", "))
	} else if len(node.Image) > 128 {
		k.At("image").Failf("an image's name has at most 128 characters")
	}
	for i, owner := range own.ImageOwners {
		if !ownerShape.MatchString(owner) {
			k.At("ec2", "imageOwners", strconv.Itoa(i)).Failf("%q is not an account's id of 12 digits, self, amazon or aws-marketplace", owner)
		}
	}
	switch spot := is(node.Machine.Spot); {
	case spot && (is(own.StopProtection) || is(own.TerminationProtection)):
		k.At("machine", "spot").Failf("EC2 protects no Spot instance: remove spot, or stopProtection and terminationProtection")
	case spot && k.file.Stopped:
		k.At("machine", "spot").Failf("a Spot instance cannot be stopped: remove stopped, or scale its pool to 0")
	case is(own.TerminationProtection) && isNot(node.Protect):
		k.At("ec2", "terminationProtection").Failf("terminationProtection implies protect: remove it, or protect: false")
	}
	if own.MetadataHopLimit < 0 || own.MetadataHopLimit > 64 {
		k.At("ec2", "metadataHopLimit").Failf("metadataHopLimit must be from 1 to 64")
	}
	k.tags(k.At("tags"), node.Tags)
	if len(node.Tags)+len(node.Disks) > mostTags {
		k.At("tags").Failf("a node has room for %d tags and disks together, since Strake needs the rest of EC2's 50 tags", mostTags)
	}
	if node.UserData != "" {
		err := k.once(node.SSH.User+"\n"+node.UserData, func() error {
			// The stand-ins are as long as real keys, and compress as badly.
			_, err := userData(k.file, node, "ssh-rsa "+noise(750), []byte(noise(450)))
			return err
		})
		if err != nil {
			k.At("userData").Failf("%v", err)
		}
	}
}

func noise(length int) (text string) {
	for len(text) < length {
		sum := sha512.Sum512(fmt.Append(nil, length, text))
		text += base64.RawStdEncoding.EncodeToString(sum[:])
	}
	return text[:length]
}

func (k *checker) identity(node config.Node) {
	own := node.EC2
	if own.KeyPair != "" && own.KeyPairFile != "" {
		k.At("ec2", "keyPairFile").Failf("a node has keyPair or keyPairFile, not both")
	} else if own.KeyPairFile != "" {
		if err := k.once(own.KeyPairFile, func() error { return aws.Failed(publicKey(k.file, own.KeyPairFile)) }); err != nil {
			k.At("ec2", "keyPairFile").Failf("%v", err)
		}
	}
	if own.InstanceProfile != "" && len(own.Policies) > 0 {
		k.At("ec2", "policies").Failf("a profile that exists is never changed: remove policies, or instanceProfile")
	}
}

func (k *checker) disks(node config.Node) {
	root := node.EC2.RootVolume
	k.volume(rootDisk(node), func(key string) config.Checker {
		if key == "size" {
			return k.At("machine", "rootDisk")
		}
		return k.At("ec2", "rootVolume", key)
	})
	if root.Type == "st1" || root.Type == "sc1" {
		k.At("ec2", "rootVolume", "type").Failf("no machine boots from %s: choose gp3", root.Type)
	}
	if len(node.Disks) > len(deviceLetters) {
		k.At("disks").Failf("a node has at most %d disks", len(deviceLetters))
	}
	devices := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(node.Disks)) {
		disk := node.Disks[name]
		k.volume(disk, func(key string) config.Checker {
			if key == "size" || key == "type" {
				return k.At("disks", name, key)
			}
			return k.At("disks", name, "ec2", key)
		})
		k.tags(k.At("disks", name, "ec2", "tags"), disk.EC2.Tags)
		if len(disk.EC2.Tags) > 0 && len(disk.EC2.Tags)+len(node.Tags)+len(node.Disks) > mostTags {
			k.At("disks", name, "ec2", "tags").Failf("with the node's tags and disks, a volume has room for %d", mostTags)
		}
		switch device, at := disk.EC2.DeviceName, k.At("disks", name, "ec2", "deviceName"); {
		case device == "":
		case !deviceShape.MatchString(device):
			at.Failf("%q is not a device name from sdb to sdz", device)
		case devices[letter(device)] != "":
			at.Failf("the disk %s has that device already", devices[letter(device)])
		default:
			devices[letter(device)] = name
		}
	}
}

// limits are those of a volume type. A maximum of zero means that the type has no such setting.
type limits struct{ leastGiB, mostGiB, leastIOPS, mostIOPS, iopsPerGiB int }

func (k *checker) volume(disk v1.Disk, at func(key string) config.Checker) {
	kind := string(volumeType(disk.Type))
	l, known := map[string]limits{
		"gp3": {1, 65536, 3000, 80000, 500}, "gp2": {1, 16384, 0, 0, 0}, "io1": {4, 16384, 100, 64000, 50},
		"io2": {4, 65536, 100, 256000, 1000}, "st1": {125, 16384, 0, 0, 0}, "sc1": {125, 16384, 0, 0, 0}, "standard": {1, 1024, 0, 0, 0},
	}[kind]
	size, iops, throughput := int(gib(disk.Size)), disk.EC2.IOPS, disk.EC2.Throughput
	switch {
	case !known:
		at("type").Failf("%q is not a type of EBS volume: use %s", kind, strings.Join(v1.EBSType("").Options(), ", "))
	case size > 0 && (size < l.leastGiB || size > l.mostGiB):
		at("size").Failf("a volume of type %s has from %dGi to %dGi", kind, l.leastGiB, l.mostGiB)
	case iops != 0 && l.mostIOPS == 0:
		at("iops").Failf("iops is for gp3, io1 and io2, not for %s", kind)
	case iops == 0 && strings.HasPrefix(kind, "io"):
		at("type").Failf("a volume of type %s needs iops", kind)
	case iops != 0 && (iops < l.leastIOPS || iops > l.mostIOPS):
		at("iops").Failf("a volume of type %s has from %d to %d iops", kind, l.leastIOPS, l.mostIOPS)
	case size > 0 && iops > max(l.leastIOPS, size*l.iopsPerGiB):
		at("iops").Failf("a volume of type %s has at most %d iops for each GiB", kind, l.iopsPerGiB)
	case throughput != 0 && kind != "gp3":
		at("throughput").Failf("throughput is for gp3, not for %s", kind)
	case throughput != 0 && (throughput < 125 || throughput > min(2000, max(iops, 3000)/4)):
		at("throughput").Failf("throughput must be from 125 to 2000, and at most a quarter of iops, whose default is 3000")
	case disk.EC2.KMSKey != "" && isNot(disk.Encrypted):
		at("kmsKey").Failf("a KMS key encrypts the volume: remove it, or encrypted: false")
	}
}
