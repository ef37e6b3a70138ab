package aws

import (
	"cmp"
	"context"

	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/smithy-go/middleware"

	"github.com/strake-k8s/strake/internal/engine/verbose"
)

// showCalls names each attempt by its action, since most of AWS's requests are a POST to the same path.
func showCalls(stack *middleware.Stack) error {
	return eachAttempt(stack, middleware.FinalizeMiddlewareFunc("ShowCall",
		func(ctx context.Context, in middleware.FinalizeInput, next middleware.FinalizeHandler,
		) (middleware.FinalizeOutput, middleware.Metadata, error) {
			end := verbose.Call(ctx, "aws/"+awsmiddleware.GetRegion(ctx), action(ctx))
			out, metadata, err := next.HandleFinalize(ctx, in)
			if err != nil {
				end(cmp.Or(Code(err), "no answer"))
			} else {
				end("ok")
			}
			return out, metadata, err
		}))
}
