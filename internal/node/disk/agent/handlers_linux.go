package agent

import (
	"context"

	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/node/system"
)

// Handlers serves this package's methods.
func Handlers(systemd system.Systemd) []rpc.Handler {
	return []rpc.Handler{
		Survey.Handle(survey),
		SurveyLocked.Handle(func(ctx context.Context, call *rpc.Call, queries map[string]Query) (Inventory, error) {
			awaitUdev(ctx)
			return survey(ctx, call, queries)
		}),
		Change.Handle(func(ctx context.Context, call *rpc.Call, request ChangeRequest) (rpc.None, error) {
			return rpc.None{}, writer{systemd: systemd, notef: call.Notef}.change(ctx, request)
		}),
		LiftGuards.Handle(func(ctx context.Context, call *rpc.Call, _ rpc.None) (rpc.None, error) {
			if err := eachGuard(ctx, writer{notef: call.Notef}.unguard); err != nil {
				return rpc.None{}, err
			}
			return rpc.None{}, forgetGuards()
		}),
	}
}

// RestoreGuards puts back the guards that a restart has taken away. strake-guard.service runs it at each boot.
func RestoreGuards(ctx context.Context, _ []string) error { return eachGuard(ctx, guardNow) }
