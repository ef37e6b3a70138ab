package eksctl

import (
	"cmp"
	"slices"
	"strings"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/importer"
	"github.com/strake-k8s/strake/internal/importer/toeks"
)

// ofTemplate are the keys of a group that end up in its launch template.
const ofTemplate = "ami volumeSize volumeType volumeIOPS volumeThroughput volumeEncrypted volumeKmsKeyID ssh securityGroups " +
	"disableIMDSv1 disablePodIMDS preBootstrapCommands overrideBootstrapCommand maxPodsPerNode bottlerocket instanceName instancePrefix"

func (c *config) group(f *importer.Field, managed bool) {
	if f.Get("name").Text() == "" {
		f.Reject("needs a name")
		return
	}
	if strings.HasPrefix(strings.ToLower(f.Get("amiFamily").Text()), "windows") {
		f.Skip("Strake has no Windows nodes")
		return
	}
	p := c.Pool(f.Get("name").Text(), managed)
	defer p.Done()
	if template := f.Get("launchTemplate"); template != nil && managed {
		p.Template(template)
		toeks.Retire(f, ofTemplate, "it belongs in the launch template that the group names")
	}
	size(p, f)
	c.machine(p, f)
	c.place(p, f)
	c.nodeRole(p, f)
	p.Tags = toeks.Tags(f.Get("tags"), true)
	p.SetLabels(f.Get("labels"))
	taints(p, f.Get("taints"))
	c.image(p, f)
	if p.EKS.LaunchTemplate == nil {
		volume(p, f)
		c.security(p, f)
		boot(p, f)
	}
	if name := f.Get("instanceName").Text(); name+f.Get("instancePrefix").Text() != "" {
		name = strings.TrimPrefix(f.Get("instancePrefix").Text()+"-"+cmp.Or(name, c.Cluster.Name+"-"+p.Name+"-Node"), "-")
		p.EKS.TemplateTags = map[string]map[string]string{"instance": {"Name": name}}
	}
	toeks.Retire(f, "targetGroupARNs classicLoadBalancerNames", "Strake attaches no load balancer to a pool: use a Service or a TargetGroupBinding")
	toeks.Retire(f, "asgMetricsCollection asgSuspendProcesses maxInstanceLifetime propagateASGTags", "Strake does not set this of an Auto Scaling group")
	toeks.Retire(f, "additionalVolumes volumeName capacityReservation instanceMarketOptions cpuCredits ebsOptimized efaEnabled "+
		"enableDetailedMonitoring enclaveEnabled placement", "Strake's launch template has no such setting: a managed pool can name your own under eks.launchTemplate")
	toeks.Retire(f, "localZones outpostARN", "Strake places nodes only in a region's own zones")
	toeks.Retire(f, "nodeRepairConfig", "Strake does not turn on node repair")
}

func size(p *toeks.Pool, f *importer.Field) {
	least := toeks.IntOr(f.Get("minSize"), toeks.IntOr(f.Get("desiredCapacity"), min(2, toeks.IntOr(f.Get("maxSize"), 2))))
	count := toeks.IntOr(f.Get("desiredCapacity"), least)
	p.Size(f, count, least, toeks.IntOr(f.Get("maxSize"), count))
	p.MaxUnavailable = f.Get("updateConfig", "maxUnavailable").Int()
	if share := f.Get("updateConfig", "maxUnavailablePercentage"); share != nil {
		p.MaxUnavailable = min(max(count*share.Int()/100, 1), 100)
		share.Guess(p.At("maxUnavailable"), "%d%% of %d nodes, as a number", share.Int(), count)
	}
}

func (c *config) machine(p *toeks.Pool, f *importer.Field) {
	var types []string
	if one := f.Get("instanceType").Text(); one != "" && one != "mixed" {
		types = []string{one}
	}
	if p.Managed {
		types = append(types, f.Get("instanceTypes").Texts()...)
		p.Machine.Spot = toeks.Flag(f.Get("spot"))
	} else if mix := f.Get("instancesDistribution"); mix != nil {
		for _, item := range mix.Get("instanceTypes").Items() {
			if len(types) > 0 && types[0] != item.Text() {
				item.Skip("a self-managed pool has one instance type: a managed one takes several")
			} else {
				types = []string{item.Text()}
			}
		}
		base, share := mix.Get("onDemandBaseCapacity").Int(), toeks.IntOr(mix.Get("onDemandPercentageAboveBaseCapacity"), 100)
		if base == 0 && share == 0 {
			p.Machine.Spot, p.EKS.SpotPrice = new(true), mix.Get("maxPrice").Text()
		} else if share < 100 {
			toeks.Retire(mix, "onDemandBaseCapacity onDemandPercentageAboveBaseCapacity", "a pool is all spot or all on demand, and this one is on demand")
		}
		if p.Machine.Spot == nil {
			toeks.Retire(mix, "maxPrice", "the pool is on demand")
		}
		toeks.Retire(mix, "spotInstancePools spotAllocationStrategy capacityRebalance", "Strake makes no mixed-instances policy")
	}
	toeks.Retire(f, "instanceSelector", "choosing types by size needs a call to EC2: name the types")
	if len(types) == 0 && p.EKS.LaunchTemplate == nil {
		types = []string{"m5.large"}
	}
	p.Types(types...)
}

func taints(p *toeks.Pool, f *importer.Field) {
	if !f.IsMap() {
		p.TaintList(f)
		return
	}
	for _, entry := range f.Entries() {
		value, effect, found := strings.Cut(entry.Text(), ":")
		if !found {
			value, effect = "", value
		}
		p.Taint(entry.Key, value, effect)
	}
}

func (c *config) image(p *toeks.Pool, f *importer.Field) {
	family, ami := f.Get("amiFamily"), f.Get("ami")
	name := strings.ToLower(family.Text())
	p.Image(strings.HasPrefix(name, "bottlerocket"), false)
	if name == "bottlerocketfips" {
		p.EKS.AMIType = v1.EKSAMIType(strings.TrimSuffix(string(p.EKS.AMIType), "_NVIDIA") + "_FIPS")
	}
	supported := name == "amazonlinux2023" || p.Bottlerocket()
	if !supported && name != "" {
		family.Skip("Strake's nodes run AL2023 or Bottlerocket, so the pool has AL2023")
		c.Comment(p.At(), "It ran %s, and now runs AL2023.", family.Peek())
		toeks.Retire(f, "releaseVersion", "it is a release of another system")
	}
	switch {
	case slices.Contains([]string{"", "auto", "auto-ssm", "static"}, ami.Text()):
		if p.Managed {
			p.EKS.Release = c.Pinned(f.Get("releaseVersion"))
		}
	case supported:
		p.EKS.AMI = c.Pinned(ami)
		toeks.Retire(f, "releaseVersion", "the pool has an image of its own")
	default:
		ami.Skip("Strake can only join an image whose amiFamily is AmazonLinux2023 or Bottlerocket, so the pool has EKS's own")
	}
	if runtime := f.Get("containerRuntime"); runtime.Text() != "containerd" {
		runtime.Skip("nodes run containerd")
	}
}

func volume(p *toeks.Pool, f *importer.Field) {
	p.Machine.RootDisk = importer.GiB(toeks.IntOr(f.Get("volumeSize"), 80))
	v := v1.EKSVolume{
		Type: v1.EBSType(f.Get("volumeType").Text()), IOPS: f.Get("volumeIOPS").Int(), Throughput: f.Get("volumeThroughput").Int(),
		Encrypted: toeks.Flag(f.Get("volumeEncrypted")),
	}
	if v.Type == "io1" || v.Type == "io2" {
		v.IOPS = cmp.Or(v.IOPS, 100)
	}
	if key := f.Get("volumeKmsKeyID"); strings.HasPrefix(key.Text(), "arn:") {
		v.KMSKey = key.Text()
	} else if key.Text() != "" {
		key.Skip("Strake needs the key's whole ARN, under eks.rootVolume.kmsKey: until then the account's default key encrypts the volume")
	}
	p.EKS.RootVolume = v
}

func (c *config) security(p *toeks.Pool, f *importer.Field) {
	v2Only := f.Get("disableIMDSv1").BoolOr(true)
	if f.Get("disablePodIMDS").Bool() {
		p.EKS.Metadata.HopLimit = 1
	} else {
		p.EKS.Metadata.AllowV1 = !v2Only
	}
	groups := f.Get("securityGroups")
	p.EKS.ExtraSecurityGroups = groups.Get("attachIDs").Texts()
	if shared := groups.Get("withShared"); !shared.BoolOr(true) {
		shared.Reject("keeps other nodes out, and all of Strake's nodes share EKS's security group: remove this setting to accept that")
	}
	local := groups.Get("withLocal").BoolOr(true)

	ssh, access := f.Get("ssh"), &p.EKS.RemoteAccess
	if !ssh.Get("allow").BoolOr(cmp.Or(ssh.Get("publicKeyName"), ssh.Get("publicKey"), ssh.Get("publicKeyPath")) != nil) {
		for _, key := range []string{"publicKeyName", "publicKey", "publicKeyPath", "sourceSecurityGroupIds"} {
			ssh.Get(key).Use()
		}
		return
	}
	access.KeyName, access.PublicKey = ssh.Get("publicKeyName").Text(), strings.TrimSpace(ssh.Get("publicKey").Screen().Text())
	if access.KeyName+access.PublicKey == "" {
		toeks.Retire(ssh, "allow publicKeyPath sourceSecurityGroupIds",
			"no key file is read, so port 22 stays closed: put the key under eks.remoteAccess.publicKey, and the sources under access.ssh")
		return
	}
	if p.Bottlerocket() {
		p.Boot(true, "host-containers", "admin", "enabled")
	}
	switch sources := ssh.Get("sourceSecurityGroupIds").Texts(); {
	case !local:
		toeks.Retire(ssh, "sourceSecurityGroupIds", "without withLocal, eksctl makes no rule for them")
	case len(sources) > 0:
		access.SecurityGroups = sources
	case !f.Get("privateNetworking").Bool():
		p.OpenSSH(toeks.Everyone)
	case c.cidr != "":
		p.OpenSSH(c.cidr)
	default:
		ssh.Guess(p.At("eks", "remoteAccess"), "port 22 stays closed, since the input lacks the VPC's range that it was open to")
	}
}

func boot(p *toeks.Pool, f *importer.Field) {
	pods, dns := f.Get("maxPodsPerNode").Int(), f.Get("clusterDNS").Text()
	if p.Bottlerocket() {
		if pods > 0 {
			p.Boot(pods, "kubernetes", "max-pods")
		}
		if dns != "" {
			p.Boot(dns, "kubernetes", "cluster-dns-ip")
		}
		if admin := f.Get("bottlerocket", "enableAdminContainer"); admin != nil {
			p.Boot(admin.Bool(), "host-containers", "admin", "enabled")
		}
		p.Boot(toeks.Object(f.Get("bottlerocket", "settings")))
		toeks.Retire(f, "preBootstrapCommands overrideBootstrapCommand kubeletExtraConfig", "Bottlerocket takes only its own settings")
		return
	}
	toeks.Retire(f, "bottlerocket", "the pool does not run Bottlerocket")
	if pods > 0 {
		p.Boot(pods, "kubelet", "config", "maxPods")
	}
	if dns != "" {
		p.Boot([]string{dns}, "kubelet", "config", "clusterDNS")
	}
	if kubelet := toeks.Object(f.Get("kubeletExtraConfig")); len(kubelet) > 0 {
		p.Boot(kubelet, "kubelet", "config")
	}
	if override := f.Get("overrideBootstrapCommand"); override != nil {
		if spec, ok := toeks.NodeConfig(override); ok {
			p.Boot(spec)
		} else {
			override.Skip("AL2023 has no bootstrap.sh, and Strake joins the node: use eks.kubeletArgs or eks.bootstrap")
		}
	}
	if commands := f.Get("preBootstrapCommands").ScreenCommands().Texts(); len(commands) > 0 {
		p.UserData = "#!/bin/bash\n" + strings.TrimRight(strings.Join(commands, "\n"), "\n") + "\n"
		if strings.Contains(p.UserData, "bootstrap.sh") {
			f.Get("preBootstrapCommands").Note(p.At("userData"), "AL2023 has no bootstrap.sh, so what this does to it has no effect")
		}
	}
}
