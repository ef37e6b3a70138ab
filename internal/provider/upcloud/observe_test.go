package upcloud

import (
	"slices"
	"testing"

	"github.com/strake-k8s/strake/internal/provider/upcloud/client"
)

// Servers and storages are listed at the same time, so a new server can be missing from a listing that has its root
// disk. If the disk's token counted, the server's create would look finished and the plan would make a second one.
func TestARootDiskDoesNotAccountForItsUnlistedServer(t *testing.T) {
	w := observed{storages: []client.Storage{
		{Labels: client.Labels{{Key: tokenLabel, Value: "of the server"}}},
		{Labels: client.Labels{{Key: tokenLabel, Value: "of the data disk"}, {Key: nameLabel, Value: "data"}}},
	}}
	if got, want := w.observation().Tokens, []string{"of the data disk"}; !slices.Equal(got, want) {
		t.Errorf("the tokens are %q, want %q", got, want)
	}
}
