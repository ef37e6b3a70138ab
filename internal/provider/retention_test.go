package provider

import (
	"testing"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
)

func TestRetention(t *testing.T) {
	var node config.Node
	node.Disks = map[string]v1.Disk{"kept": {Keep: new(true)}, "unkept": {Keep: new(false)}}
	for _, c := range []struct {
		disk                           string
		marked, keep, lifted, outlives bool
	}{
		{disk: "kept", keep: true, outlives: true},
		{disk: "kept", marked: true, keep: true, outlives: true},
		{disk: "unkept"},
		{disk: "unkept", marked: true, lifted: true, outlives: true},
		{disk: "removed"},
		{disk: "removed", marked: true, keep: true, outlives: true},
	} {
		if r := RetentionOf(node, c.disk, c.marked); r.Keep() != c.keep || r.Lifted() != c.lifted || r.OutlivesMachine() != c.outlives {
			t.Errorf("%+v: got %t, %t, %t", c, r.Keep(), r.Lifted(), r.OutlivesMachine())
		}
	}
}
