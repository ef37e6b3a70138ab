package ops

import (
	"context"
	"errors"

	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/engine"
)

func (r *Runner) repairObjects(context.Context, *engine.Step, model.RepairObjects) error {
	return errors.ErrUnsupported
}
