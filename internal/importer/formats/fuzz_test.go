package formats_test

import (
	"errors"
	"path/filepath"
	"testing"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/importer"
	"github.com/strake-k8s/strake/internal/importer/importertest"
)

// fuzz checks that a format either gives a valid file or fails with a position.
func fuzz(f *testing.F, name, sample string) {
	f.Helper()
	f.Add(read(f, filepath.Join("testdata", sample)))
	i := format(name)
	f.Fuzz(func(t *testing.T, text string) {
		result, err := importer.Run(i.Format, importertest.Write(t, filepath.Base(sample), text), i.Rules)
		if err == nil {
			if _, err := config.Parse("cluster.yaml", result.File, i.Rules); err != nil {
				t.Fatalf("the file that it wrote is refused: %v", err)
			}
		} else if _, placed := errors.AsType[config.Diagnostics](err); !placed {
			t.Fatalf("the refusal has no position: %v", err)
		}
	})
}

func FuzzPulumi(f *testing.F)       { fuzz(f, "pulumi", "Pulumi.yaml") }
func FuzzEksctl(f *testing.F)       { fuzz(f, "eksctl", "eksctl.yaml") }
func FuzzProvisioning(f *testing.F) { fuzz(f, "provisioning", "provisioning.yaml") }
func FuzzUpCloud(f *testing.F)      { fuzz(f, "kubespray", "upcloud.tfvars") }
func FuzzDECORT(f *testing.F)       { fuzz(f, "decort", "decort/main.tf") }
