// Package local provides machines as system containers on this computer.
package local

import (
	_ "embed"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/provider"
)

//go:embed starter.yaml
var starter string

// Definition returns the local provider.
func Definition() provider.Definition {
	return provider.Definition{
		Rules: config.Rules{
			Name: "local",
			Honours: []config.Feature{
				config.FeatureImage, config.FeatureCPU, config.FeatureMemory, config.FeatureCount,
				config.FeaturePrivateAddress, config.FeatureDiskSize, config.FeatureDiskKeep, config.FeatureStopped,
				config.FeatureAPIAddress, config.FeatureServiceAddresses, config.FeatureMounts,
			},
			Check: check,
		},
		Starter:        starter,
		Containers:     true,
		SpareAddresses: true,
		Open:           open,
		Prepare:        prepare,
		Doctor:         doctor,
		List:           list,
		RecordFile:     recordFile,
	}
}

func wantsEgress(c *config.Cluster) bool {
	settings := c.Provider.Local
	return settings == nil || settings.Egress == nil || *settings.Egress
}
