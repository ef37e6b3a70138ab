// Package formats lists what `strake import` reads.
package formats

import (
	"github.com/strake-k8s/strake/internal/importer"
	"github.com/strake-k8s/strake/internal/importer/decort"
	"github.com/strake-k8s/strake/internal/importer/eksctl"
	"github.com/strake-k8s/strake/internal/importer/kubespray"
	"github.com/strake-k8s/strake/internal/importer/provisioning"
	"github.com/strake-k8s/strake/internal/importer/pulumi"
)

// All returns every format.
func All() []importer.Format {
	return []importer.Format{kubespray.Format(), decort.Format(), pulumi.Format(), eksctl.Format(), provisioning.Format()}
}
