package ops

import (
	"context"
	"errors"

	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/engine"
)

func (r *Runner) defragmentEtcd(context.Context, *engine.Step, model.DefragmentEtcd) error {
	return errors.ErrUnsupported
}
