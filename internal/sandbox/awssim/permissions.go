package awssim

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"
)

func (c *Call) authorize(service *Service) error {
	needed := []Access{{}}
	if service.Access != nil {
		needed = service.Access(c)
	}
	policies, limited := c.policy, c.policy != nil
	if c.Caller.Role != "" {
		policies, limited = c.iam.policiesOf(c.Caller.Role), true
	}
	if own, other := c.others[c.Caller.ARN]; other {
		policies, limited = own, true
	}
	for _, access := range needed {
		access.Action = cmp.Or(access.Action, service.Name+":"+c.Action)
		access.Resource = cmp.Or(access.Resource, "*")
		keys := map[string][]string{"aws:RequestedRegion": {c.Name}, "aws:PrincipalAccount": {Account}, "aws:ResourceAccount": {Account}}
		maps.Copy(keys, access.Keys)
		access.Keys = keys
		c.used[access.Action] = true
		if limited && !allows(policies, access) {
			return service.denied(c.Caller, access)
		}
	}
	return nil
}

func (s *Service) denied(caller Caller, a Access) error {
	const text = "User: %s is not authorized to perform: %s on resource: %s because no identity-based policy allows the %[2]s action"
	status, code, prefix := http.StatusForbidden, "AccessDenied", ""
	switch s.Protocol {
	case EC2Query:
		code, prefix = "UnauthorizedOperation", "You are not authorized to perform this operation. "
	case JSON:
		status, code = http.StatusBadRequest, "AccessDeniedException"
	case RESTJSON:
		code = "AccessDeniedException"
	case Query, RESTXML:
	}
	return Errorf(status, code, prefix+text, caller.ARN, a.Action, a.Resource)
}

// PassRole is the permission to hand a role to a service, such as "eks.amazonaws.com".
func PassRole(arn, service string) Access {
	return Access{Action: "iam:PassRole", Resource: arn, Keys: map[string][]string{"iam:PassedToService": {service}}}
}

// ec2Access asks for the action on each resource that a call names or makes. As on AWS, the tags of a request
// count only for what it makes.
func ec2Access(c *Call, action Action) []Access {
	if strings.HasPrefix(c.Action, "Describe") {
		return []Access{{}}
	}
	var needed []Access
	params := c.Params
	if c.Action == "RunInstances" {
		params, _ = c.launchParams() // The handler reports an unknown template.
	}
	params.walk("", func(path, value string) {
		named := c.named(path, value)
		passive := strings.HasPrefix(path, "Tag") || strings.HasPrefix(path, "IpPermissions") || strings.HasPrefix(path, "LaunchTemplateData") ||
			strings.HasSuffix(c.Action, "Route") && path != "RouteTableId" || strings.HasPrefix(path, "SecurityGroupRuleId")
		if named != nil && !passive {
			needed = append(needed, Access{Resource: c.arn(named.kind.name, named.id), ResourceTags: named.Tags, RequestTags: params.Tags("Tag")})
		}
	})
	for kind := range strings.FieldsSeq(action.makes) {
		made := Access{Resource: c.arn(kind, "*"), RequestTags: tagsFor(params, kind)}
		if kind != "spot-instances-request" && kind != "security-group-rule" || len(made.RequestTags) > 0 {
			needed = append(needed, made)
		}
		if len(made.RequestTags) > 0 {
			made.Action, made.Keys = "ec2:CreateTags", map[string][]string{"ec2:CreateAction": {c.Action}}
			needed = append(needed, made)
		}
	}
	if len(needed) == 0 {
		needed = append(needed, Access{absent: true})
	}
	if params.Str("InstanceMarketOptions.MarketType") == "spot" {
		needed = append(needed, c.LinkedRole("spot.amazonaws.com")...)
	}
	if profile := c.Profile(cmp.Or(params.Str("IamInstanceProfile.Arn"), params.Str("IamInstanceProfile.Name"))); profile != nil {
		for _, role := range profile.Roles {
			needed = append(needed, PassRole(role.ARN, "ec2.amazonaws.com"))
		}
	}
	return needed
}

// named returns the resource that a parameter stands for, or nil.
func (r *Region) named(param, value string) *object {
	switch prefix, _, _ := strings.Cut(value, "-"); {
	case param == "KeyName":
		return baseOf(r.KeyPair(value))
	case param == "LaunchTemplateName":
		return baseOf(r.LaunchTemplate(value))
	case param == "AttachmentId":
		return baseOf(r.interfaces.first(func(n *Interface) bool { return n.Attachment != nil && n.Attachment.ID == value }))
	case param != "AssociationId":
		return r.objects[value]
	case prefix == "eipassoc":
		return baseOf(r.addresses.first(func(a *address) bool { return a.Association == value }))
	case prefix == "rtbassoc":
		return baseOf(r.routeTables.first(func(t *routeTable) bool {
			return slices.ContainsFunc(t.Associations, func(a association) bool { return a.ID == value })
		}))
	}
	return baseOf(r.withProfileAssociation(value))
}

func baseOf[T row](item T) *object {
	var none T
	if item == none {
		return nil
	}
	return item.base()
}

func (r *Region) arn(kind, id string) string {
	if kind == "image" {
		return "arn:aws:ec2:" + r.Name + "::image/" + id
	}
	return "arn:aws:ec2:" + r.Name + ":" + Account + ":" + kind + "/" + id
}
