package ekssim

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"sigs.k8s.io/yaml"
)

// offer is an add-on in the catalogue. Its versions are made up: two for each version of Kubernetes, of which the older
// is the default. Both also run on the next, and the default on the one after that.
type offer struct {
	// version is a format for Kubernetes' minor version less back, and a patch number.
	version string
	back    int
	// needsNodes is set where it has a Deployment, which stays degraded with nowhere to run.
	needsNodes bool
	schema     reply
}

func (o offer) versionFor(minor, patch int) string {
	return fmt.Sprintf(o.version, minor-o.back, patch)
}

// versions returns those that run on a minor version, the newest first.
func (o offer) versions(minor int) []string {
	return []string{o.versionFor(minor, 2), o.versionFor(minor, 1), o.versionFor(minor-1, 2), o.versionFor(minor-1, 1), o.versionFor(minor-2, 1)}
}

// closed is the schema of an object with no keys but those given. Those in free take any value.
func closed(properties reply, free string) reply {
	for name := range strings.FieldsSeq(free) {
		properties[name] = reply{}
	}
	return reply{"type": "object", "additionalProperties": false, "properties": properties}
}

// variables is the schema of an environment, by the patterns of its values.
func variables(byPattern map[string]string) reply {
	properties := reply{}
	for pattern, names := range byPattern {
		for name := range strings.FieldsSeq(names) {
			properties[name] = reply{"type": "string", "pattern": pattern}
		}
	}
	return closed(properties, "")
}

func catalogue() map[string]offer {
	const boolean, pod = "^(true|false)$", " affinity podAnnotations podLabels resources tolerations "
	cni := closed(reply{
		"enableNetworkPolicy": reply{"type": "string", "pattern": boolean},
		"init":                closed(reply{"env": variables(map[string]string{boolean: "DISABLE_TCP_EARLY_DEMUX ENABLE_V6_EGRESS"})}, "resources"),
		"env": variables(map[string]string{
			boolean: `ANNOTATE_POD_IP AWS_MANAGE_ENIS_NON_SCHEDULABLE AWS_VPC_CNI_NODE_PORT_SUPPORT AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG
				AWS_VPC_K8S_CNI_EXTERNALSNAT DISABLE_INTROSPECTION DISABLE_LEAKED_ENI_CLEANUP DISABLE_METRICS
				DISABLE_NETWORK_RESOURCE_PROVISIONING DISABLE_POD_V6 ENABLE_BANDWIDTH_PLUGIN ENABLE_POD_ENI ENABLE_PREFIX_DELEGATION
				ENABLE_SUBNET_DISCOVERY ENABLE_V4_EGRESS ENABLE_V6_EGRESS`,
			`^\d+$`: "AWS_VPC_ENI_MTU IP_COOLDOWN_PERIOD MAX_ENI MINIMUM_IP_TARGET WARM_ENI_TARGET WARM_IP_TARGET WARM_PREFIX_TARGET",
			"": `ADDITIONAL_ENI_TAGS AWS_EC2_ENDPOINT AWS_EXTERNAL_SERVICE_CIDRS AWS_VPC_K8S_CNI_EXCLUDE_SNAT_CIDRS AWS_VPC_K8S_CNI_LOGLEVEL
				AWS_VPC_K8S_CNI_LOG_FILE AWS_VPC_K8S_CNI_RANDOMIZESNAT AWS_VPC_K8S_CNI_VETHPREFIX AWS_VPC_K8S_PLUGIN_LOG_FILE
				AWS_VPC_K8S_PLUGIN_LOG_LEVEL CLUSTER_ENDPOINT ENI_CONFIG_ANNOTATION_DEF ENI_CONFIG_LABEL_DEF INTROSPECTION_BIND_ADDRESS
				NETWORK_POLICY_ENFORCING_MODE POD_SECURITY_GROUP_ENFORCING_MODE`,
		}),
	}, pod+"enableWindowsIpam eniConfig livenessProbeTimeoutSeconds nodeAgent readinessProbeTimeoutSeconds")
	dns := closed(reply{"computeType": reply{"type": "string"}, "replicaCount": reply{"type": "integer"}},
		pod+"autoScaling corefile nodeSelector podDisruptionBudget topologySpreadConstraints")
	open := reply{"type": "object"}
	ebs := reply{"type": "object", "properties": reply{
		"node":     reply{"properties": reply{"hostNetwork": reply{"type": "boolean"}}},
		"sidecars": reply{"properties": reply{"nodeDriverRegistrar": reply{"properties": reply{"healthPort": reply{"type": "integer"}}}}},
	}}
	return map[string]offer{
		"vpc-cni":                         {"v1.%d.%d-eksbuild.1", 14, false, cni},
		"kube-proxy":                      {"v1.%d.%d-eksbuild.1", 0, false, closed(reply{}, "conntrack ipvs mode podAnnotations podLabels resources")},
		"coredns":                         {"v1.%d.%d-eksbuild.1", 22, true, dns},
		"eks-pod-identity-agent":          {"v1.%d.%d-eksbuild.1", 26, false, open},
		"eks-node-monitoring-agent":       {"v1.%d.%d-eksbuild.1", 26, false, open},
		"aws-ebs-csi-driver":              {"v1.%d.%d-eksbuild.1", -17, true, ebs},
		"aws-efs-csi-driver":              {"v2.%d.%d-eksbuild.1", 26, true, open},
		"snapshot-controller":             {"v8.%d.%d-eksbuild.1", 26, true, open},
		"metrics-server":                  {"v0.%d.%d-eksbuild.1", 26, true, open},
		"amazon-cloudwatch-observability": {"v4.%d.%d-eksbuild.1", 26, true, open},
	}
}

// check takes configuration values as JSON or YAML.
func (o offer) check(configuration string) error {
	if configuration == "" {
		return nil
	}
	var written, source any
	if err := yaml.Unmarshal([]byte(configuration), &written); err != nil {
		return invalid("ConfigurationValue provided in request is not supported: %v", err)
	}
	encoded, err := json.Marshal(o.schema)
	if err == nil {
		err = json.Unmarshal(encoded, &source)
	}
	compiler := jsonschema.NewCompiler()
	if err == nil {
		err = compiler.AddResource("urn:addon", source)
	}
	if err != nil {
		return err
	}
	if err := compiler.MustCompile("urn:addon").Validate(written); err != nil {
		return invalid("ConfigurationValue provided in request is not supported: %v", err)
	}
	return nil
}

func describeAddonVersions(r *request) (any, error) {
	var all []reply
	for _, name := range keys(r.offers) {
		if asked := r.query.Get("addonName"); asked != "" && asked != name {
			continue
		}
		o := r.offers[name]
		var order []string
		compatibilities := map[string][]reply{}
		for n := newestMinor; n >= oldestMinor; n-- {
			if asked := r.query.Get("kubernetesVersion"); asked != "" && asked != versionOf(n) {
				continue
			}
			for _, version := range o.versions(n) {
				if compatibilities[version] == nil {
					order = append(order, version)
				}
				compatibilities[version] = append(compatibilities[version],
					reply{"clusterVersion": versionOf(n), "platformVersions": []string{"*"}, "defaultVersion": version == o.versionFor(n, 1)})
			}
		}
		var versions []reply
		for _, version := range order {
			versions = append(versions, reply{"addonVersion": version, "architecture": []string{"amd64", "arm64"}, "compatibilities": compatibilities[version]})
		}
		if versions != nil {
			all = append(all, reply{"addonName": name, "owner": "aws", "publisher": "eks", "addonVersions": versions})
		}
	}
	return list(r, "addons", all)
}

func describeAddonConfiguration(r *request) (any, error) {
	name, version := r.query.Get("addonName"), r.query.Get("addonVersion")
	if o, found := r.offers[name]; found {
		for n := oldestMinor; n <= newestMinor; n++ {
			if slices.Contains(o.versions(n), version) {
				schema, err := json.Marshal(o.schema)
				return reply{"addonName": name, "addonVersion": version, "configurationSchema": string(schema)}, err
			}
		}
	}
	return nil, notFound("The add-on %s has no version %s", name, version)
}
