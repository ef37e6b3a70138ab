package aws

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/smithy-go/middleware"
	"golang.org/x/time/rate"
)

// pacer slows an action to the refill rate of AWS's token bucket, once AWS has throttled it. The bucket's level cannot be
// known before that: the whole account shares it, and its size can be raised.
type pacer struct{ limiters sync.Map }

func (p *pacer) install(stack *middleware.Stack) error {
	return eachAttempt(stack, middleware.FinalizeMiddlewareFunc("Pace", p.pace))
}

func (p *pacer) pace(ctx context.Context, in middleware.FinalizeInput, next middleware.FinalizeHandler,
) (middleware.FinalizeOutput, middleware.Metadata, error) {
	name := action(ctx)
	if limiter, ok := p.limiters.Load(name); ok {
		if err := limiter.(*rate.Limiter).Wait(ctx); err != nil {
			return middleware.FinalizeOutput{}, middleware.Metadata{}, err
		}
	}
	out, metadata, err := next.HandleFinalize(ctx, in)
	if throttled(err) {
		p.limiters.LoadOrStore(name, rate.NewLimiter(refill(awsmiddleware.GetOperationName(ctx)), 1))
	}
	return out, metadata, err
}

// refill returns EC2's calls a second for an operation. Other services allow as many or more.
func refill(operation string) rate.Limit {
	switch {
	case reads(operation):
		return 20
	case operation == "CreateTags", operation == "DeleteTags":
		return 10
	case operation == "RunInstances", operation == "StartInstances":
		return 2
	}
	return 5
}

func throttled(err error) bool {
	return err != nil && retry.IsErrorThrottles(retry.DefaultThrottles).IsErrorThrottle(err) == sdk.TrueTernary
}

// backoff doubles up to its value over five attempts, with jitter.
type backoff time.Duration

func (b backoff) BackoffDelay(attempt int, _ error) (time.Duration, error) {
	half := time.Duration(b) >> max(1, 6-attempt)
	return half + rand.N(half+1), nil
}
