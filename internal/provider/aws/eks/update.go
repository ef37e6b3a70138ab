package eks

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider/aws"
	"github.com/strake-k8s/strake/internal/wait"
)

// How long Strake waits for AWS.
const (
	// consistencyTimeout covers what is eventually consistent.
	consistencyTimeout = 5 * time.Minute
	workTimeout        = 40 * time.Minute
	// updateTimeout is long, since EKS rolls a whole group in one update.
	updateTimeout = 6 * time.Hour
)

// until polls, and tells the user what is missing whenever that changes.
func (c *cloud) until(ctx context.Context, step *engine.Step, timeout time.Duration, try func(context.Context) error) error {
	backoff := wait.Backoff{Timeout: timeout, Interval: c.session.Poll, Report: func(missing error) { step.Notef("waiting: %v", missing) }}
	return backoff.Until(ctx, func(ctx context.Context) error {
		err := try(ctx)
		if err != nil && !isPending(err) {
			return wait.Final(err)
		}
		return err
	})
}

// await is until for a wait that changes nothing, and so may be given up at Ctrl-C.
func (c *cloud) await(ctx context.Context, step *engine.Step, timeout time.Duration, try func(context.Context) error) error {
	ctx, cancel := step.Waiting(ctx)
	defer cancel()
	return c.until(ctx, step, timeout, try)
}

// pending is an error that waiting may cure. Any other ends a wait.
type pending struct{ error }

func (p pending) Unwrap() error { return p.error }

func isPending(err error) bool {
	_, ok := errors.AsType[pending](err)
	return ok
}

func notYet(format string, args ...any) error { return pending{fmt.Errorf(format, args...)} }

// lagging marks the refusals that come from IAM being slow to tell other services of a new role or profile.
func lagging(err error) error {
	if !aws.Is(err, "InvalidParameterException", "InvalidRequestException", "ValidationError") {
		return err
	}
	for _, words := range []string{
		"does not exist", "error in role params", "could not be assumed", "the provided role doesn't have", "policy must include",
		"cannot be found", "unable to assume", "invalid principal", "trust policy", "invalid iam instance profile", "invalid iaminstanceprofile",
	} {
		if strings.Contains(strings.ToLower(err.Error()), words) {
			return pending{err}
		}
	}
	return err
}

// busy marks EKS's refusal of a second change while one is under way, which may be its own patching.
func busy(err error) error {
	if aws.Is(err, inUse) {
		return pending{err}
	}
	return err
}

// EKS's error codes.
const (
	inUse    = "ResourceInUseException"
	notFound = "ResourceNotFoundException"
)

// change is one kind of update of an object of EKS, which takes a call of its own.
type change[T any] struct {
	// fields is empty if the object needs no such update.
	fields func(*T) []engine.Field
	send   func(context.Context, *T) (*types.Update, error)
}

func fieldsOf[T any](changes []change[T], object *T) []engine.Field {
	var all []engine.Field
	for _, ch := range changes {
		all = append(all, ch.fields(object)...)
	}
	return all
}

// converge makes the changes one after another. It compares each anew with the object once that is idle, since an
// update of a run that was killed may have made it. of says whose updates they are.
func converge[T any](ctx context.Context, c *cloud, step *engine.Step, of eks.DescribeUpdateInput,
	idle func(context.Context) (*T, error), changes []change[T],
) error {
	for _, ch := range changes {
		var update *types.Update
		err := c.until(ctx, step, updateTimeout, func(ctx context.Context) error {
			object, err := idle(ctx)
			if err != nil || len(ch.fields(object)) == 0 {
				return err
			}
			update, err = ch.send(ctx, object)
			return busy(err)
		})
		if err == nil && update != nil {
			of.UpdateId = update.Id
			err = c.awaitUpdate(ctx, step, of)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// awaitUpdate asks the update itself, since its object is ACTIVE again after a failure too.
func (c *cloud) awaitUpdate(ctx context.Context, step *engine.Step, of eks.DescribeUpdateInput) error {
	return c.await(ctx, step, updateTimeout, func(ctx context.Context) error {
		out, err := c.api.DescribeUpdate(ctx, &of)
		if err != nil {
			return err
		}
		switch update := out.Update; update.Status {
		case types.UpdateStatusSuccessful:
			return nil
		case types.UpdateStatusInProgress:
			return notYet("EKS is busy with a %s", update.Type)
		default:
			var causes []string
			for _, detail := range update.Errors {
				causes = append(causes, fmt.Sprintf("%s: %s", detail.ErrorCode, sdk.ToString(detail.ErrorMessage)))
			}
			return fmt.Errorf("the %s ended as %s: %s", update.Type, update.Status, strings.Join(causes, "; "))
		}
	})
}

// retag is the change that gives an object of EKS its tags.
func retag[T any](c *cloud, want aws.Tags, of func(*T) (arn *string, tags aws.Tags)) change[T] {
	return change[T]{
		fields: func(object *T) []engine.Field {
			_, have := of(object)
			return have.Drift(want).Fields
		},
		send: func(ctx context.Context, object *T) (*types.Update, error) {
			arn, have := of(object)
			return nil, have.Drift(want).Make(func(keys []string) error {
				return aws.Failed(c.api.UntagResource(ctx, &eks.UntagResourceInput{ResourceArn: arn, TagKeys: keys}))
			}, func(tags aws.Tags) error { return c.tagEKS(arn)(ctx, tags) })
		},
	}
}

// updating returns the diff for fields that change in place, which is none if there are none.
func updating(fields []engine.Field) engine.Diff {
	if len(fields) == 0 {
		return engine.Diff{}
	}
	return engine.Diff{Action: engine.Update, Reason: "its settings changed", Fields: fields}
}

func creating(fields ...[]engine.Field) engine.Diff {
	return engine.Diff{Action: engine.Create, Fields: slices.Concat(fields...)}
}

// unfinished makes a diff wait for an object that AWS is still at work on.
func unfinished[S ~string](diff engine.Diff, status S) engine.Diff {
	diff.Action, diff.Reason = engine.Update, "it is still "+strings.ToLower(string(status))
	return diff
}

func texts[S ~string](values []S) []string {
	all := make([]string, len(values))
	for i, value := range values {
		all[i] = string(value)
	}
	return all
}

// optional leaves an empty text out of a request.
func optional(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

// retry repeats a call while the cluster is busy, or a new role that the call names has not propagated.
func (c *cloud) retry(ctx context.Context, step *engine.Step, call func(context.Context) error) error {
	began := time.Now()
	return c.until(ctx, step, workTimeout, func(ctx context.Context) error {
		err := call(ctx)
		// A mistake in the file can cause the same error.
		if time.Since(began) < 6*c.session.Lag {
			err = lagging(err)
		}
		return busy(err)
	})
}

// make creates an object of EKS, which says that it is in use both where the object exists, as after a lost reply, and
// where the cluster is busy. describe tells the two apart, and returns errNotOurs for an object that cannot be used.
func (c *cloud) make(ctx context.Context, step *engine.Step, create, describe func(context.Context) error) error {
	return c.retry(ctx, step, func(ctx context.Context) error {
		refusal := create(ctx)
		if !aws.Is(refusal, inUse) {
			return refusal
		}
		if err := describe(ctx); err == nil || errors.Is(err, errNotOurs) {
			return err
		}
		return refusal
	})
}
