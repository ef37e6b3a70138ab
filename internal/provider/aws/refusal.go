package aws

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"

	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go/middleware"

	"github.com/strake-k8s/strake/internal/engine"
)

// effectKey holds, in the context of a create, the flag that one of its calls may have changed something.
type effectKey struct{}

// Refusable returns an act whose error tells the engine when nothing was made: when AWS refused each attempt at each
// call that could have changed anything. The act has to make all such calls with the context that it is given.
func Refusable(act engine.Act) engine.Act {
	return func(ctx context.Context, step *engine.Step) error {
		// If this act runs inside another Refusable, the outer one has to learn of its calls too.
		if ctx.Value(effectKey{}) != nil {
			return act(ctx, step)
		}
		var effect atomic.Bool
		err := act(context.WithValue(ctx, effectKey{}, &effect), step)
		if err == nil || effect.Load() {
			return err
		}
		return engine.NothingMade{Err: err}
	}
}

// eachAttempt adds a middleware that runs for every attempt at a call, and not once around its retries.
func eachAttempt(stack *middleware.Stack, step middleware.FinalizeMiddleware) error {
	// Presigning has no retries, and sends nothing.
	if _, retries := stack.Finalize.Get("Retry"); !retries {
		return nil
	}
	return stack.Finalize.Insert(step, "Retry", middleware.After)
}

func noteEffects(stack *middleware.Stack) error {
	return eachAttempt(stack, middleware.FinalizeMiddlewareFunc("NoteEffect",
		func(ctx context.Context, in middleware.FinalizeInput, next middleware.FinalizeHandler,
		) (middleware.FinalizeOutput, middleware.Metadata, error) {
			out, metadata, err := next.HandleFinalize(ctx, in)
			effect, watched := ctx.Value(effectKey{}).(*atomic.Bool)
			changes := awsmiddleware.GetServiceID(ctx) != sts.ServiceID && !reads(awsmiddleware.GetOperationName(ctx))
			if watched && changes && (err == nil || isUnsure(err) || exists(err)) {
				effect.Store(true)
			}
			return out, metadata, err
		}))
}

func reads(operation string) bool {
	return slices.ContainsFunc([]string{"Describe", "Get", "List"}, func(verb string) bool { return strings.HasPrefix(operation, verb) })
}

// exists reports whether a call was refused for an object that is there already, which an earlier attempt may have made.
func exists(err error) bool {
	return slices.ContainsFunc([]string{"Duplicate", "AlreadyExists", "Conflict", "InUse", "Idempotent"}, func(word string) bool {
		return strings.Contains(Code(err), word)
	})
}
