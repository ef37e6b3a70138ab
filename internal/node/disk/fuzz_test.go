package disk

import (
	"strings"
	"testing"
)

// A disk whose probe did not end must never pass for one that was seen, since a blank disk is formatted.
func FuzzProbe(f *testing.F) {
	f.Add("fstab UUID=1 /srv\\040a ext4 nofail,x-strake.name=a 0 2\nlisted\ndisk a\nserial s\nidentified\n" +
		"device 7:0 1073741824 512\nentry 1 2048 4096 g k\nkernel 1 2048 4096 7:1\nrange 1\nTYPE ext4\nuse 1 mounted\nprobed\n")
	f.Fuzz(func(t *testing.T, text string) {
		seen, _ := parse(text)
		for name, d := range seen.disks {
			if d.failure == "" && !strings.Contains(text, "\nprobed") {
				t.Fatalf("%s counts as probed", name)
			}
		}
	})
}
