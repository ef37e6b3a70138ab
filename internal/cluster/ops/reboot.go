package ops

import (
	"context"
	"errors"

	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/engine"
)

func (r *Runner) reboot(context.Context, *engine.Step, model.Reboot) error {
	return errors.ErrUnsupported
}
