package awssim

import (
	"cmp"
	"encoding/xml"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// maxAttachments is shared by the volumes and interfaces of a Nitro instance.
const maxAttachments = 28

var deviceName = regexp.MustCompile(`^(/dev/)?(sd[b-z]|xvd[b-z]|xvd[a-d][a-z])$`)

// slot is the same for names of one device: /dev/sdf and xvdf, /dev/sda1 and /dev/xvda.
func slot(device string) string {
	return strings.NewReplacer("/dev/", "", "xvd", "", "sd", "", "1", "").Replace(device)
}

type volume struct {
	object
	performance

	ID         string      `xml:"volumeId"`
	Zone       string      `xml:"availabilityZone"`
	Status     string      `xml:"status"`
	Created    string      `xml:"createTime"`
	Snapshot   string      `xml:"snapshotId"`
	Encrypted  bool        `xml:"encrypted"`
	Key        string      `xml:"kmsKeyId,omitempty"`
	Attachment *attachment `xml:"attachmentSet>item"`

	changes []*modification
}

type attachment struct {
	Volume   string `xml:"volumeId"`
	Instance string `xml:"instanceId"`
	Device   string `xml:"device"`
	Status   string `xml:"status"`
	Delete   bool   `xml:"deleteOnTermination"`
}

type mapping struct {
	Device string      `xml:"deviceName"`
	EBS    *attachment `xml:"ebs"`
}

// mappings shows an instance's volumes, but none while it is pending for the first time.
type mappings struct{ instance *Instance }

func (m mappings) MarshalXML(e *xml.Encoder, start xml.StartElement) error {
	if !m.instance.booted {
		return nil
	}
	return e.EncodeElement(XML{"item": m.instance.disks}, start)
}

func (v *volume) fields() fields {
	a := cmp.Or(v.Attachment, &attachment{})
	return fields{
		"volume-id": {v.ID}, "availability-zone": {v.Zone}, "status": {v.Status}, "volume-type": {v.Type}, "size": {strconv.Itoa(v.Size)},
		"encrypted": {strconv.FormatBool(v.Encrypted)}, "attachment.instance-id": {a.Instance}, "attachment.device": {a.Device},
		"attachment.status": {a.Status}, "attachment.delete-on-termination": {strconv.FormatBool(a.Delete)},
	}
}

func volumeActions() map[string]Action {
	return map[string]Action{
		"CreateVolume":                 {Do: (*Call).createVolume, Needs: "AvailabilityZone Size", makes: "volume"},
		"DescribeVolumes":              {Do: func(c *Call) (any, error) { return describe(c, c.volumes, &volume{}, nil) }},
		"AttachVolume":                 {Do: (*Call).attachVolume, Needs: "VolumeId InstanceId Device"},
		"DetachVolume":                 {Do: (*Call).detachVolume, Needs: "VolumeId"},
		"DeleteVolume":                 {Do: (*Call).deleteVolume, Needs: "VolumeId"},
		"ModifyVolume":                 {Do: (*Call).modifyVolume, Needs: "VolumeId"},
		"DescribeVolumesModifications": {Do: (*Call).describeModifications},
	}
}

// readVolume checks what CreateVolume and a launch say alike.
func (r *Region) readVolume(p *Params, kind string, size int, zone string) (v volume, err error) {
	v = volume{Zone: zone, Created: now(), Encrypted: p.Bool("Encrypted"), Key: p.Str("KmsKeyId")}
	if v.Key != "" && !v.Encrypted {
		return v, refuse("InvalidParameterDependency", "The parameter KmsKeyId requires the parameter Encrypted to be set.")
	}
	if v.Encrypted {
		v.Key = r.keyARN(cmp.Or(v.Key, "alias/aws/ebs"))
	}
	v.performance, err = performance{Type: cmp.Or(kind, "gp2"), Size: size}.with(p)
	return v, err
}

// keyARN returns the form in which a KMS key comes back, however it was named.
func (r *Region) keyARN(key string) string {
	if strings.Contains(key, ":key/") {
		return key
	}
	if _, alias, ok := strings.Cut(key, "alias/"); ok {
		sum := digest([]byte(alias))
		key = strings.Join([]string{sum[:8], sum[8:12], sum[12:16], sum[16:20], sum[20:32]}, "-")
	}
	return "arn:aws:kms:" + r.Name + ":" + Account + ":key/" + key
}

func (c *Call) createVolume() (any, error) {
	zone, err := c.zone(c.Params.Str("AvailabilityZone"))
	v, err2 := c.readVolume(c.Params, c.Params.Str("VolumeType"), c.Params.Int("Size"), zone.Name)
	if err = firstError(err, err2); err != nil {
		return nil, err
	}
	v.Status, v.ID = "creating", c.volumes.add(&v, c.tags("volume"))
	c.After(4*time.Second, func() {
		if v.Status = "available"; c.brokenKeys[v.Key] {
			c.removeVolume(&v)
		}
	})
	return &v, nil
}

func (i *Instance) disk(device string) *attachment {
	for _, m := range i.disks {
		if m.Device == device {
			return m.EBS
		}
	}
	return nil
}

func (v *volume) attach(i *Instance, device string, deleteWith bool) *attachment {
	v.Status, v.Attachment = "in-use", &attachment{v.ID, i.ID, device, "attaching", deleteWith}
	i.disks = append(i.disks, mapping{device, v.Attachment})
	return v.Attachment
}

func (v *volume) detach(i *Instance) {
	i.disks = slices.DeleteFunc(slices.Clone(i.disks), func(m mapping) bool { return m.EBS == v.Attachment })
	v.Status, v.Attachment = "available", nil
}

func (c *Call) attachVolume() (any, error) {
	v, err := c.volumes.from(c, "VolumeId")
	i, err2 := c.instances.from(c, "InstanceId")
	device := c.Params.Str("Device")
	switch err = firstError(err, err2); {
	case err != nil:
		return nil, err
	case v.Attachment != nil:
		return nil, refuse("VolumeInUse", "%s is already attached to an instance", v.ID)
	case v.Status != "available":
		return nil, refuse("IncorrectState", "%s is not 'available'.", v.ID)
	case !i.in(running, stopped):
		return nil, refuse("IncorrectState", "Instance '%s' is not 'running'.", i.ID)
	case v.Zone != i.Zone:
		return nil, refuse("InvalidVolume.ZoneMismatch", "The volume '%s' is not in the same availability zone as instance '%s'", v.ID, i.ID)
	case slices.ContainsFunc(i.disks, func(m mapping) bool { return slot(m.Device) == slot(device) }):
		return nil, invalid("Invalid value '%s' for unixDevice. Attachment point %[1]s is already in use", device)
	case !deviceName.MatchString(device) && device != i.RootDevice:
		return nil, invalid("Value (%s) for parameter device is invalid. %[1]s is not a valid EBS device name.", device)
	case len(i.disks)+len(i.Interfaces) >= maxAttachments:
		return nil, refuse("AttachmentLimitExceeded", "The instance '%s' takes no more volumes", i.ID)
	}
	a := v.attach(i, device, false)
	c.After(3*time.Second, func() {
		if a.Status == "attaching" {
			a.Status = "attached"
		}
	})
	return a, nil
}

func (c *Call) detachVolume() (any, error) {
	v, err := c.volumes.from(c, "VolumeId")
	if err != nil {
		return nil, err
	}
	a := v.Attachment
	if a == nil {
		return nil, refuse("IncorrectState", "Volume '%s' is in the '%s' state.", v.ID, v.Status)
	}
	i := c.Instance(a.Instance)
	switch {
	case cmp.Or(c.Params.Str("InstanceId"), i.ID) != i.ID:
		return nil, refuse("InvalidAttachment.NotFound", "The volume %s is not attached to instance %s", v.ID, c.Params.Str("InstanceId"))
	case a.Device == i.RootDevice && !i.in(stopped):
		return nil, refuse("IncorrectState", "Unable to detach root volume '%s' from instance '%s'", v.ID, i.ID)
	}
	a.Status, a.Delete = "detaching", false
	c.After(6*time.Second, func() {
		c.whenConverged(i, "", func() {
			if v.Attachment == a {
				v.detach(i)
			}
		})
	})
	return a, nil
}

func (c *Call) deleteVolume() (any, error) {
	v, err := c.volumes.from(c, "VolumeId")
	switch {
	case err != nil:
		return nil, err
	case v.Attachment != nil:
		return nil, refuse("VolumeInUse", "Volume %s is currently attached to %s", v.ID, v.Attachment.Instance)
	case v.Status != "available":
		return nil, refuse("IncorrectState", "The volume '%s' is '%s'", v.ID, v.Status)
	}
	v.Status, v.ended = "deleting", true
	c.After(3*time.Second, func() { c.removeVolume(v) })
	return nil, nil
}

func (r *Region) removeVolume(v *volume) {
	r.volumes.remove(v)
	r.Sandbox.Machines.RemoveDisk(v.ID)
}
