// Package all lists the providers, for the CLI and the Terraform provider alike.
package all

import (
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/aws/ec2"
	"github.com/strake-k8s/strake/internal/provider/aws/eks"
	"github.com/strake-k8s/strake/internal/provider/decort"
	"github.com/strake-k8s/strake/internal/provider/hosts"
	"github.com/strake-k8s/strake/internal/provider/local"
	"github.com/strake-k8s/strake/internal/provider/upcloud"
)

// Providers returns every provider.
func Providers() []provider.Definition {
	return []provider.Definition{
		local.Definition(),
		hosts.Definition(),
		ec2.Definition(),
		eks.Definition(),
		upcloud.Definition(),
		decort.Definition(),
	}
}
