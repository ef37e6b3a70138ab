package pulumi

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/importer"
	"github.com/strake-k8s/strake/internal/importer/toeks"
)

const cni = "vpc-cni"

func (p *program) addons() {
	f := p.inputs
	// An add-on that Pulumi does not manage is still there, unless EKS is told to leave out its own.
	bare, removed := !f.Get("bootstrapSelfManagedAddons").BoolOr(true), f.Get("defaultAddonsToRemove").Texts()
	for name, key := range map[string]string{"coredns": "corednsAddonOptions", "kube-proxy": "kubeProxyAddonOptions"} {
		options := f.Get(key)
		if options.Get("enabled").BoolOr(true) {
			p.addon(name, options, "version")
			continue
		}
		options.SkipRest("it has no effect with enabled: false")
		if bare {
			removed = append(removed, name)
		}
	}
	if !f.Get("useDefaultVpcCni").Bool() {
		p.cni(f.Get("vpcCniOptions"))
	} else if f.Get("vpcCniOptions").Skip("it has no effect beside useDefaultVpcCni"); bare {
		removed = append(removed, cni)
	}
	for _, name := range removed {
		if slices.Contains(toeks.DefaultAddons(), name) {
			p.SetAddon(name, v1.EKSAddon{Enabled: new(false)})
		} else {
			f.Get("defaultAddonsToRemove").Reject("takes only vpc-cni, kube-proxy and coredns")
		}
	}
	for _, r := range slices.Concat(p.members("kubeconfig", cniKind), p.members("clusterName", cniAddonKind)) {
		delete(p.EKS.Addons, cni)
		r.Get("properties").Lookup("clusterVersion").Reclaim()
		p.cni(r.Get("properties"))
	}
	for _, r := range slices.Concat(p.members("cluster", addonKind), p.members("clusterName", plainAddonKind)) {
		inputs := r.Get("properties")
		if name := inputs.Get("addonName").Text(); name == "" {
			r.Skip("it has no addonName that is known")
		} else {
			delete(p.EKS.Addons, name)
			p.addon(name, inputs, "addonVersion")
		}
	}
	if off := p.EKS.Addons[cni].Enabled; off != nil {
		f.Get("vpcCniOptions").Skip("the add-on vpc-cni is removed")
		p.EKS.VPCCNI = v1.EKSVPCCNI{IPv6: p.EKS.VPCCNI.IPv6}
	}
}

func (p *program) addon(name string, f *importer.Field, versionKey string) {
	p.Addon(name, f.Get(versionKey), f.Get("configurationValues"), f.Get("serviceAccountRoleArn"))
	for _, key := range []string{"resolveConflicts", "resolveConflictsOnCreate", "resolveConflictsOnUpdate"} {
		if conflicts := f.Get(key); !strings.EqualFold(conflicts.Text(), "overwrite") {
			conflicts.Skip("Strake always makes an add-on match the file")
		}
	}
	toeks.Retire(f, "preserve", "an add-on that leaves the file is removed")
	toeks.Retire(f, "tags", "an add-on takes the tags under defaults")
	toeks.Retire(f, "podIdentityAssociations", "list the account and its role under serviceAccounts")
}

// cni reads the inputs that VpcCni, VpcCniAddon and vpcCniOptions share. They add to those that were read before.
func (p *program) cni(f *importer.Field) {
	c := &p.EKS.VPCCNI
	for key, to := range map[string]**int{
		"warmEniTarget": &c.WarmENITarget, "warmIpTarget": &c.WarmIPTarget, "warmPrefixTarget": &c.WarmPrefixTarget, "eniMtu": &c.MTU,
	} {
		if f.Get(key) != nil {
			*to = new(f.Get(key).Int())
		}
	}
	for to, keys := range map[**bool][]string{
		&c.PrefixDelegation: {"enablePrefixDelegation"}, &c.PodENI: {"enablePodEni"}, &c.DisableTCPEarlyDemux: {"disableTcpEarlyDemux"},
		&c.CustomNetwork: {"customNetworkConfig", "cniCustomNetworkCfg"}, &c.ExternalSNAT: {"externalSnat", "cniExternalSnat"},
		&c.NodePortSupport: {"nodePortSupport"},
	} {
		var given *bool
		for _, key := range keys {
			if flag := f.Get(key); flag != nil {
				given = new(flag.Bool() || given != nil && *given)
			}
		}
		*to = cmp.Or(given, *to)
	}
	c.ENIConfigLabel, c.VethPrefix = cmp.Or(f.Get("eniConfigLabelDef").Text(), c.ENIConfigLabel), cmp.Or(f.Get("vethPrefix").Text(), c.VethPrefix)
	c.LogLevel, c.LogFile = cmp.Or(v1.EKSLogLevel(strings.ToUpper(f.Get("logLevel").Text())), c.LogLevel), cmp.Or(f.Get("logFile").Text(), c.LogFile)
	c.Privileged = f.Get("securityContextPrivileged").Bool() || c.Privileged
	if f.Get("enableIpv6").Bool() && !c.IPv6 {
		f.Get("enableIpv6").Skip("the cluster is not an IPv6 one")
	}
	toeks.Retire(f, "cniConfigureRpfilter", "the VPC CNI no longer has this setting")
	toeks.Retire(f, "image initImage nodeAgentImage", "the add-on pulls its own images: choose them with its version")
	p.addon(cni, f, "addonVersion")
	if policies := f.Get("enableNetworkPolicy"); policies != nil {
		addon := p.EKS.Addons[cni]
		importer.Set((*map[string]any)(&addon.Configuration), "enableNetworkPolicy", any(strconv.FormatBool(policies.Bool())))
		p.SetAddon(cni, addon)
	}
}
