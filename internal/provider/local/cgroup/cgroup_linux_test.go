package cgroup

import (
	"os"
	"path/filepath"
	"testing"
)

// The provider's tests use this computer's real cgroups, which are of one version only.
func TestLimitUnderEitherVersion(t *testing.T) {
	for limits, files := range map[Limits]map[string]string{
		{MilliCPU: 500, Memory: 1 << 30}: {
			"cpu.max": "50000 100000", "memory.max": "1073741824", "cpu.cfs_quota_us": "50000", "memory.limit_in_bytes": "1073741824",
		},
		{}: {"cpu.max": "max 100000", "memory.max": "max", "cpu.cfs_quota_us": "-1", "memory.limit_in_bytes": "-1"},
	} {
		for name, want := range files {
			top := t.TempDir()
			file := filepath.Join(top, inner, name)
			if err := os.Mkdir(filepath.Dir(file), 0o700); err != nil {
				t.Fatal(err)
			}
			if err := os.WriteFile(file, nil, 0o600); err != nil {
				t.Fatal(err)
			}
			if err := (Group{top}).Limit(limits); err != nil {
				t.Fatal(err)
			}
			if got, _ := os.ReadFile(file); string(got) != want {
				t.Errorf("%+v: %s is %q, want %q", limits, name, got, want)
			}
		}
	}
}
