package awssim

import (
	"cmp"
	"encoding/base64"
	"regexp"
	"slices"
	"strings"
)

func attributeActions() map[string]Action {
	return map[string]Action{
		"ModifyInstanceAttribute":       {Do: (*Call).modifyInstance, Needs: "InstanceId"},
		"DescribeInstanceAttribute":     {Do: (*Call).describeAttribute, Needs: "InstanceId Attribute"},
		"ModifyInstanceMetadataOptions": {Do: (*Call).modifyMetadata, Needs: "InstanceId"},

		"AssociateIamInstanceProfile":            {Do: (*Call).associateProfile, Needs: "InstanceId IamInstanceProfile"},
		"ReplaceIamInstanceProfileAssociation":   {Do: (*Call).changeProfile, Needs: "AssociationId IamInstanceProfile"},
		"DisassociateIamInstanceProfile":         {Do: (*Call).changeProfile, Needs: "AssociationId"},
		"DescribeIamInstanceProfileAssociations": {Do: (*Call).describeProfileAssociations},
	}
}

func (c *Call) modifyInstance() (any, error) {
	if name := c.Params.Str("Attribute"); name != "" && c.Params.Has("Value") {
		c.Params.Set(strings.ToUpper(name[:1])+name[1:]+".Value", c.Params.Str("Value"))
	}
	i, err := c.instances.from(c, "InstanceId")
	name, err2 := c.oneAttribute("SourceDestCheck", "DisableApiStop", "DisableApiTermination", "InstanceType", "UserData", "GroupId", "BlockDeviceMapping")
	value := c.Params.At(name + ".Value")
	switch err = firstError(err2, err); {
	case err != nil:
		return nil, err
	case i.in(shuttingDown, terminated):
		return nil, i.wrongState()
	case (name == "InstanceType" || name == "UserData") && !i.in(stopped):
		return nil, refuse("IncorrectInstanceState", "The instance '%s' is not in the 'stopped' state.", i.ID)
	case i.Lifecycle == "spot" && (name == "InstanceType" || strings.HasPrefix(name, "DisableApi")):
		return nil, refuse("UnsupportedOperation", "Modifying '%s' is not supported for spot instances.", name)
	case (name == "SourceDestCheck" || name == "GroupId") && len(i.Interfaces) > 1:
		return nil, refuse("InvalidInstanceID", "There are multiple interfaces attached to instance '%s'. Please specify an interface ID for the operation instead.", i.ID)
	}
	defer i.mirror()
	return nil, c.setAttribute(i, name, value)
}

func (c *Call) setAttribute(i *Instance, name string, value *Params) error {
	switch name {
	case "DisableApiStop":
		i.noStop = value.Bool("")
	case "DisableApiTermination":
		i.noTerminate = value.Bool("")
	case "SourceDestCheck":
		i.Interfaces[0].SourceDestCheck = value.Bool("")
	case "InstanceType":
		if err := c.checkType(value.Str(""), i.Arch); err != nil {
			return err
		}
		i.Type = value.Str("")
	case "UserData":
		data, err := readUserData(value.Str(""))
		if err != nil {
			return err
		}
		i.userData = data
	case "GroupId":
		groups, err := c.groupsFor(i.VPC, c.Params.Strings(name))
		if err != nil {
			return err
		}
		i.Interfaces[0].Groups = groups
	default:
		for _, m := range c.Params.List(name) {
			a := i.disk(m.Str("DeviceName"))
			if a == nil || a.Status != "attached" {
				return refuse("InvalidInstanceAttributeValue", "No device is currently mapped at %s", m.Str("DeviceName"))
			}
			a.Delete = m.Bool("Ebs.DeleteOnTermination")
		}
	}
	return nil
}

func (c *Call) describeAttribute() (any, error) {
	i, err := c.instances.from(c, "InstanceId")
	if err != nil {
		return nil, err
	}
	name := c.Params.Str("Attribute")
	value, ok := map[string]XML{
		"disableApiStop": {"value": i.noStop}, "disableApiTermination": {"value": i.noTerminate}, "sourceDestCheck": {"value": i.SourceDestCheck},
		"instanceType": {"value": i.Type}, "userData": {"value": base64.StdEncoding.EncodeToString(i.userData)},
		"rootDeviceName": {"value": i.RootDevice}, "groupSet": {"item": i.Groups}, "blockDeviceMapping": {"item": i.disks},
		"instanceInitiatedShutdownBehavior": {"value": "stop"},
	}[name]
	if !ok {
		return nil, invalid("Value (%s) for parameter attribute is invalid. Unknown attribute.", name)
	}
	return XML{"instanceId": i.ID, name: value}, nil
}

type metadataOptions struct {
	State    string `xml:"state"`
	Tokens   string `xml:"httpTokens"`
	Hops     int    `xml:"httpPutResponseHopLimit"`
	Endpoint string `xml:"httpEndpoint"`
	IPv6     string `xml:"httpProtocolIpv6"`
	Tags     string `xml:"instanceMetadataTags"`
}

var metadataTagKey = regexp.MustCompile(`^[0-9a-zA-Z\-_+=,.@:]+$`)

func (m metadataOptions) changed(p *Params, tags Tags) (metadataOptions, error) {
	m.Tokens, m.Hops = cmp.Or(p.Str("HttpTokens"), m.Tokens), p.IntOr("HttpPutResponseHopLimit", m.Hops)
	m.Endpoint, m.IPv6 = cmp.Or(p.Str("HttpEndpoint"), m.Endpoint), cmp.Or(p.Str("HttpProtocolIpv6"), m.IPv6)
	m.Tags = cmp.Or(p.Str("InstanceMetadataTags"), m.Tags)
	unknown := func(setting string) bool { return setting != "enabled" && setting != "disabled" }
	if m.Tokens != "optional" && m.Tokens != "required" || m.Hops < 1 || m.Hops > 64 || slices.ContainsFunc([]string{m.Endpoint, m.IPv6, m.Tags}, unknown) {
		return m, invalid("The metadata options are invalid: %s", p)
	}
	for key := range tags {
		if m.Tags == "enabled" && !metadataTagKey.MatchString(key) {
			return m, invalid("'%s' is not a valid tag key. Tag keys must match pattern %s when instance metadata tags are enabled", key, metadataTagKey)
		}
	}
	return m, nil
}

func (c *Call) modifyMetadata() (any, error) {
	i, err := c.instances.from(c, "InstanceId")
	if err != nil {
		return nil, err
	}
	if !i.in(running, stopped) {
		return nil, i.wrongState()
	}
	options, err := i.Metadata.changed(c.Params, i.Tags)
	if err != nil {
		return nil, err
	}
	i.Metadata = options
	return XML{"instanceId": i.ID, "instanceMetadataOptions": options}, nil
}

// readProfile does not find a profile until IAM has propagated it.
func (c *Call) readProfile(p *Params) (*profileRef, error) {
	if p.Has("Arn") && p.Has("Name") {
		return nil, conflicting("The parameter 'iamInstanceProfile.name' may not be used in combination with 'iamInstanceProfile.arn'")
	}
	name, field, word := p.Str("Name"), "name", "name"
	if name == "" {
		name, field, word = p.Str("Arn"), "arn", "ARN"
	}
	profile := c.Profile(name)
	if profile == nil || !c.internal && !c.spread(profile.changed) {
		return nil, invalid("Value (%s) for parameter iamInstanceProfile.%s is invalid. Invalid IAM Instance Profile %s", name, field, word)
	}
	return &profileRef{profile.ARN, profile.ID}, nil
}

type profileAssociation struct {
	ID       string      `xml:"associationId"`
	Instance string      `xml:"instanceId"`
	Profile  *profileRef `xml:"iamInstanceProfile"`
	State    string      `xml:"state"`
}

func (a profileAssociation) fields() fields {
	return fields{"instance-id": {a.Instance}, "state": {a.State}}
}

func (i *Instance) association() profileAssociation {
	return profileAssociation{i.profileAssociation, i.ID, i.Profile, "associated"}
}

func (c *Call) associateProfile() (any, error) {
	i, err := c.instances.from(c, "InstanceId")
	profile, err2 := c.readProfile(c.Params.At("IamInstanceProfile"))
	switch err = firstError(err, err2); {
	case err != nil:
		return nil, err
	case !i.in(running, stopped):
		return nil, i.wrongState()
	case i.Profile != nil:
		return nil, refuse("IncorrectState", "There is an existing association for instance %s", i.ID)
	}
	i.Profile, i.profileAssociation = profile, newID("iip-assoc")
	return XML{"iamInstanceProfileAssociation": i.association()}, nil
}

func (r *Region) withProfileAssociation(id string) *Instance {
	return r.instances.first(func(i *Instance) bool { return i.Profile != nil && i.profileAssociation == id })
}

// changeProfile replaces an instance's profile, or takes it away.
func (c *Call) changeProfile() (any, error) {
	id := c.Params.Str("AssociationId")
	i := c.withProfileAssociation(id)
	if i == nil {
		return nil, refuse("InvalidAssociationID.NotFound", "The association ID '%s' does not exist", id)
	}
	if !c.Params.Has("IamInstanceProfile") {
		ended := i.association()
		i.Profile, ended.State = nil, "disassociating"
		return XML{"iamInstanceProfileAssociation": ended}, nil
	}
	profile, err := c.readProfile(c.Params.At("IamInstanceProfile"))
	if err != nil {
		return nil, err
	}
	if !i.in(running) {
		return nil, refuse("IncorrectState", "The instance '%s' is not in the 'running' state.", i.ID)
	}
	i.Profile, i.profileAssociation = profile, newID("iip-assoc")
	return XML{"iamInstanceProfileAssociation": i.association()}, nil
}

func (c *Call) describeProfileAssociations() (any, error) {
	ids := c.Params.Strings("AssociationId")
	var all []profileAssociation
	for i := range c.instances.all() {
		if i.Profile != nil && c.sees(&i.object) && (ids == nil || slices.Contains(ids, i.profileAssociation)) {
			all = append(all, i.association())
		}
	}
	return describeFixed(c, "iamInstanceProfileAssociationSet", all, profileAssociation{}, 1000, 1000)
}
