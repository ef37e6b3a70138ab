// Package ecr lets the kubelet of a node on EC2 pull from ECR with the node's role.
package ecr

import (
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/ecr/agent"
	"github.com/strake-k8s/strake/internal/node/host"
	"github.com/strake-k8s/strake/internal/node/system"
)

// Neither is under /etc/kubernetes or /var/lib/kubelet, which a reset empties.
const (
	pluginDir  = "/usr/local/lib/strake-credential-providers"
	configPath = pluginDir + "/config.yaml"
)

// The kubelet runs the plugin only for these images.
const config = `apiVersion: kubelet.config.k8s.io/v1
kind: CredentialProviderConfig
providers:
  - name: ` + agent.PluginName + `
    apiVersion: ` + agent.APIVersion + `
    defaultCacheDuration: 1h
    matchImages:
      - "*.dkr.ecr.*.amazonaws.com"
      - "*.dkr.ecr.*.amazonaws.com.cn"
      - "*.dkr.ecr-fips.*.amazonaws.com"
      - "*.dkr-ecr.*.on.aws"
`

// Part is the plugin on one node. It does nothing until the kubelet has KubeletArgs.
func Part(node string) host.Part {
	return host.Part{
		Address: engine.At("ecr", node),
		Files:   []host.File{{Path: configPath, Content: []byte(config)}, {Path: pluginDir + "/" + agent.PluginName, Link: system.Program}},
	}
}

// KubeletArgs returns the flags that make a kubelet use the plugin. With them it does not start without the Part.
func KubeletArgs() map[string]string {
	return map[string]string{"image-credential-provider-config": configPath, "image-credential-provider-bin-dir": pluginDir}
}
