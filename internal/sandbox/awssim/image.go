package awssim

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/strake-k8s/strake/internal/release"
)

// The owners of the images. The last is untrusted, and publishes under the others' names.
const (
	DebianOwner       = "136693071363"
	CanonicalOwner    = "099720109477"
	EKSOwner          = "602401143452"
	BottlerocketOwner = "092701018921"
	UntrustedOwner    = "666666666666"
)

// Image is an AMI.
type Image struct {
	object

	ID         string      `xml:"imageId"`
	Name       string      `xml:"name"`
	Owner      string      `xml:"imageOwnerId"`
	Alias      string      `xml:"imageOwnerAlias,omitempty"`
	Arch       string      `xml:"architecture"`
	Created    string      `xml:"creationDate"`
	State      string      `xml:"imageState"`
	Public     bool        `xml:"isPublic"`
	ENA        bool        `xml:"enaSupport"`
	Virtual    string      `xml:"virtualizationType"`
	RootType   string      `xml:"rootDeviceType"`
	RootDevice string      `xml:"rootDeviceName"`
	Disks      []imageDisk `xml:"blockDeviceMapping>item"`

	// user is its default account. An image without one has no real machine behind it.
	user string
}

type imageDisk struct {
	Device   string `xml:"deviceName"`
	Snapshot string `xml:"ebs>snapshotId"`
	Size     int    `xml:"ebs>volumeSize"`
	Type     string `xml:"ebs>volumeType"`
	Delete   bool   `xml:"ebs>deleteOnTermination"`
}

func (m *Image) fields() fields {
	return fields{
		"image-id": {m.ID}, "name": {m.Name}, "owner-id": {m.Owner}, "owner-alias": {m.Alias}, "architecture": {m.Arch}, "state": {m.State},
		"is-public": {strconv.FormatBool(m.Public)}, "ena-support": {strconv.FormatBool(m.ENA)}, "virtualization-type": {m.Virtual},
		"root-device-type": {m.RootType}, "root-device-name": {m.RootDevice}, "creation-date": {m.Created}, "image-type": {"machine"},
	}
}

// Image looks an image up.
func (r *Region) Image(id string) *Image { return r.images.byID[id] }

// Parameter returns one of SSM's public parameters, or "".
func (r *Region) Parameter(name string) string { return r.parameters[name] }

// addImage gives a name the same id each time, so that a file can hold one.
func (r *Region) addImage(owner, name, arch, user string, date time.Time, disks ...imageDisk) string {
	m := &Image{
		Name: name, Owner: owner, Alias: "amazon", Arch: arch, Created: Timestamp(date), State: "available", Public: true, ENA: true,
		Virtual: "hvm", RootType: "ebs", RootDevice: disks[0].Device, user: user,
	}
	id := "0" + digest([]byte(r.Name + owner + name))[:16]
	for _, disk := range disks {
		disk.Snapshot, disk.Delete = "snap-"+id, true
		m.Disks = append(m.Disks, disk)
	}
	if owner == UntrustedOwner {
		m.Alias = ""
	}
	m.ID, m.builtin = r.images.put("ami-"+id, m, nil), true
	return m.ID
}

// publish releases every image anew, a week after the last time.
func (r *Region) publish() {
	date := time.Date(2026, time.June, 1+7*r.releases, 12, 0, 0, 0, time.UTC)
	r.releases++
	for _, arch := range [][2]string{{"amd64", "x86_64"}, {"arm64", "arm64"}} {
		r.publishDistributions(arch[0], arch[1], date)
		for minor := 28; minor <= NewestEKSMinor(); minor++ {
			r.publishNodeImages("1."+strconv.Itoa(minor), arch[1], date)
		}
	}
}

// publishDistributions surrounds each release with what a careless search would pick: an older one that is listed later, an
// untrusted owner's newer one of the same name, and the owner's other editions.
func (r *Region) publishDistributions(short, arch string, date time.Time) {
	release := func(owner, pattern, edition, user string, disk imageDisk) string {
		name := func(pattern string, date time.Time) string {
			return fmt.Sprintf(pattern, short, date.Format("20060102"))
		}
		later, earlier := date.AddDate(0, 0, 1), date.AddDate(0, -1, -1)
		r.addImage(UntrustedOwner, name(pattern, later), arch, user, later, disk)
		id := r.addImage(owner, name(pattern, date), arch, user, date, disk)
		r.addImage(owner, name(edition, later), arch, user, later, disk)
		if r.releases == 1 {
			r.addImage(owner, name(pattern, earlier), arch, user, earlier, disk)
		}
		return id
	}
	for _, v := range []string{"11", "12", "13"} {
		id := release(DebianOwner, "debian-"+v+"-%s-%s-2210", "debian-"+v+"-backports-%s-%s-2210", "admin", imageDisk{Device: "/dev/xvda", Size: 8, Type: "gp3"})
		r.parameters["/aws/service/debian/release/"+v+"/latest/"+short] = id
	}
	for _, u := range []struct{ version, name, folder, disk string }{
		{"22.04", "jammy", "hvm-ssd", "gp2"}, {"24.04", "noble", "hvm-ssd-gp3", "gp3"}, {"26.04", "resolute", "hvm-ssd-gp3", "gp3"},
	} {
		tail := u.folder + "/ubuntu-" + u.name + "-" + u.version + "-%s-"
		id := release(CanonicalOwner, "ubuntu/images/"+tail+"server-%s", "ubuntu-minimal/images/"+tail+"minimal-%s", "ubuntu", imageDisk{Device: "/dev/sda1", Size: 8, Type: u.disk})
		r.parameters["/aws/service/canonical/ubuntu/server/"+u.version+"/stable/current/"+short+"/hvm/ebs-"+u.disk+"/ami-id"] = id
	}
}

// NewestEKSMinor returns N for 1.N, the newest Kubernetes that has node images.
func NewestEKSMinor() int {
	minor, _ := strconv.Atoi(strings.TrimPrefix(release.NewestOnEKS().Minor, "1."))
	return minor
}

func (r *Region) publishNodeImages(version, arch string, date time.Time) {
	day := date.Format("20060102")
	amazon := func(path, name string) {
		name += "-" + version + "-v" + day
		id := r.addImage(EKSOwner, name, arch, "", date, imageDisk{Device: "/dev/xvda", Size: 20, Type: "gp3"})
		for _, release := range []string{"recommended", name} {
			at := "/aws/service/eks/optimized-ami/" + version + "/" + path + "/" + release
			r.parameters[at+"/image_id"], r.parameters[at+"/image_name"], r.parameters[at+"/release_version"] = id, name, version+".3-"+day
		}
	}
	for _, variant := range []string{"standard", "nvidia", "neuron"} {
		if variant != "neuron" || arch == "x86_64" {
			amazon("amazon-linux-2023/"+arch+"/"+variant, "amazon-eks-node-al2023-"+arch+"-"+variant)
		}
	}
	if version <= "1.32" && arch == "arm64" {
		amazon("amazon-linux-2-arm64", "amazon-eks-arm64-node")
	} else if version <= "1.32" {
		amazon("amazon-linux-2", "amazon-eks-node")
		amazon("amazon-linux-2-gpu", "amazon-eks-gpu-node")
	}
	release := fmt.Sprintf("1.%d.0", 50+r.releases)
	for _, variant := range []string{"", "-nvidia", "-fips"} {
		flavor := "aws-k8s-" + version + variant
		name := "bottlerocket-" + flavor + "-" + strings.Replace(arch, "arm64", "aarch64", 1) + "-v" + release + "-0a1b2c3d"
		id := r.addImage(BottlerocketOwner, name, arch, "", date, imageDisk{Device: "/dev/xvda", Size: 2, Type: "gp2"}, imageDisk{Device: "/dev/xvdb", Size: 20, Type: "gp2"})
		for _, which := range []string{"latest", release} {
			at := "/aws/service/bottlerocket/" + flavor + "/" + arch + "/" + which
			r.parameters[at+"/image_id"], r.parameters[at+"/image_version"] = id, release+"-0a1b2c3d"
		}
	}
}

func (c *Call) describeImages() (any, error) {
	owners := c.Params.Strings("Owner")
	return describe(c, c.images, &Image{}, func(m *Image) bool {
		return owners == nil || slices.Contains(owners, m.Owner) || slices.Contains(owners, cmp.Or(m.Alias, m.Owner))
	})
}
