package disk

import (
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/node/disk/agent"
)

// A disk whose probe did not end must never pass for one that was seen, since a blank disk is formatted.
func FuzzProbe(f *testing.F) {
	const disk = `{"Fstab": ["UUID=1 /srv\\040a ext4 nofail,x-strake.name=a 0 2"], "Disks": {"a": {"Identity": {"Number": "7:0",
		"Size": 1073741824, "Entries": [{"N": 1}], "Contents": {"0": {"Zeros": true}}}, "Usage": {"1": {"Uses": ["mounted"]}}`
	f.Add(disk + `, "Probed": true}}}`)
	f.Add(disk + `}}}`)
	f.Add(`{"Disks": {"a": null}}`)
	f.Fuzz(func(t *testing.T, text string) {
		found, _ := agent.Survey.Decode([]byte(text))
		for name, d := range newObservation(found).disks {
			// A key in JSON may be in either case, and may have escapes.
			if d.failure == "" && !strings.Contains(strings.ToLower(text), "probed") && !strings.Contains(text, `\u`) {
				t.Fatalf("%s counts as probed", name)
			}
		}
	})
}
