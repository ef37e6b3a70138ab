package decortk8s

import (
	"context"
	"fmt"
	"strconv"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"github.com/strake-k8s/strake/internal/provider/decort"
	"github.com/strake-k8s/strake/internal/provider/decort/api"
)

// place is the key in private state that names the platform on which the cluster runs.
const place = "place"

// privateState is a resource's private state, whose type the framework does not export.
type privateState interface {
	GetKey(ctx context.Context, key string) ([]byte, diag.Diagnostics)
	SetKey(ctx context.Context, key string, value []byte) diag.Diagnostics
}

func rememberPlace(ctx context.Context, private privateState, manager *decort.Manager) diag.Diagnostics {
	return private.SetKey(ctx, place, []byte(strconv.Quote(manager.Place())))
}

// checkPlatform refuses a platform other than the cluster's, where its id is unused or belongs to another cluster.
func checkPlatform(ctx context.Context, private privateState, prior *model, manager *decort.Manager) error {
	const advice = "Check controller_url and " + api.ControllerVariable + ". If the cluster is gone for good, take it out of the state"
	seen, created := manager.Seen(), prior.CreatedTime.ValueInt64()
	if created != 0 && seen.CreatedTime != 0 && seen.CreatedTime != created {
		return fmt.Errorf("cluster %d of %s is not the one in the state, which was made at another time. %s", seen.ID, manager.Place(), advice)
	}
	stored, _ := private.GetKey(ctx, place)
	was, _ := strconv.Unquote(string(stored))
	if found := seen.Status != api.Destroyed && seen.CreatedTime == created; was != "" && was != manager.Place() && !found {
		return fmt.Errorf("cluster %s is on %s, and %s does not have it. %s", prior.ID.ValueString(), was, manager.Place(), advice)
	}
	return nil
}
