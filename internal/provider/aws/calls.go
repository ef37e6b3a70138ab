package aws

import (
	"context"
	"errors"
	"fmt"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/strake-k8s/strake/internal/wait"
)

// Pager is one of the SDK's paginators.
type Pager[Page, Option any] interface {
	HasMorePages() bool
	NextPage(ctx context.Context, options ...Option) (Page, error)
}

// All returns the items of every page.
func All[Page, Option, Item any](ctx context.Context, pager Pager[Page, Option], items func(Page) []Item) ([]Item, error) {
	var all []Item
	for pager.HasMorePages() {
		page, err := pager.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		all = append(all, items(page)...)
	}
	return all, nil
}

// Where returns one filter of EC2's, as a list.
func Where(name string, values ...string) []types.Filter {
	return []types.Filter{{Name: &name, Values: values}}
}

// Instances returns the instances that match, terminated ones too.
func (s *Session) Instances(ctx context.Context, filters []types.Filter) ([]types.Instance, error) {
	pager := ec2.NewDescribeInstancesPaginator(s.EC2, &ec2.DescribeInstancesInput{Filters: filters, MaxResults: new(int32(1000))})
	return All(ctx, pager, func(page *ec2.DescribeInstancesOutput) (all []types.Instance) {
		for _, reservation := range page.Reservations {
			all = append(all, reservation.Instances...)
		}
		return all
	})
}

// Volumes returns the volumes that match.
func (s *Session) Volumes(ctx context.Context, filters []types.Filter) ([]types.Volume, error) {
	pager := ec2.NewDescribeVolumesPaginator(s.EC2, &ec2.DescribeVolumesInput{Filters: filters, MaxResults: new(int32(500))})
	return All(ctx, pager, func(page *ec2.DescribeVolumesOutput) []types.Volume { return page.Volumes })
}

// Interfaces returns the network interfaces that match.
func (s *Session) Interfaces(ctx context.Context, filters []types.Filter) ([]types.NetworkInterface, error) {
	input := &ec2.DescribeNetworkInterfacesInput{Filters: filters, MaxResults: new(int32(1000))}
	return All(ctx, ec2.NewDescribeNetworkInterfacesPaginator(s.EC2, input),
		func(page *ec2.DescribeNetworkInterfacesOutput) []types.NetworkInterface {
			return page.NetworkInterfaces
		})
}

// Await calls try until it returns nil, or an error from AWS or one that is wait.Final. Its other errors say what is
// still missing.
func (s *Session) Await(ctx context.Context, try func(context.Context) error) error {
	return wait.Until(ctx, s.Patience, s.Poll, func(ctx context.Context) error {
		err := try(ctx)
		if Code(err) != "" && !NotFound(err) {
			return wait.Final(err)
		}
		return err
	})
}

// Retry makes a call again while AWS does not know of something that was just done, or refuses with one of the codes.
func (s *Session) Retry(ctx context.Context, call func(context.Context) error, codes ...string) error {
	// An object that is still not found has more likely been deleted than is slow to appear.
	patience := s.Patience
	if len(codes) == 0 {
		patience = min(patience, 15*s.Lag)
	}
	return wait.Until(ctx, patience, s.Poll, func(context.Context) error {
		// The deadline ends the repeats, and not a call that has a wait of its own.
		err := call(ctx)
		if err == nil || NotFound(err) || behind(err) || Is(err, codes...) {
			return err
		}
		return wait.Final(err)
	})
}

// Once is the option for a create that has no client token: the SDK repeats it only where it was throttled.
func Once(options *ec2.Options) { options.Retryer = onlyThrottled(options.Retryer) }

// onlyThrottled returns a retryer that repeats no call which may have had its effect.
func onlyThrottled(retryer sdk.Retryer) sdk.Retryer {
	return throttleRetryer{retry.AddWithMaxAttempts(retryer, retryer.MaxAttempts()).(sdk.RetryerV2)}
}

type throttleRetryer struct{ sdk.RetryerV2 }

func (throttleRetryer) IsErrorRetryable(err error) bool { return throttled(err) }

// isUnsure reports whether a call that failed may have had its effect all the same.
func isUnsure(err error) bool {
	response, answered := errors.AsType[*awshttp.ResponseError](err)
	return err != nil && (Code(err) == "" || answered && response.HTTPStatusCode() >= 500 && !throttled(err) && !lacksCapacity(Code(err)))
}

// Create runs a create of EC2's that has no client token, and returns the new id. The call has to use Once, and to tag
// the object with the token. If its reply is lost, or its name is taken, the object is looked for by that tag.
func (s *Session) Create(ctx context.Context, token string, create func(context.Context) (string, error)) (id string, err error) {
	err = s.Retry(ctx, func(ctx context.Context) (err error) {
		id, err = create(ctx)
		return err
	})
	if !isUnsure(err) && !strings.HasSuffix(Code(err), ".Duplicate") && Code(err) != "InvalidSubnet.Conflict" {
		return id, err
	}
	missing := wait.Until(ctx, s.Lag+s.Poll, s.Poll, func(ctx context.Context) error {
		out, err := s.EC2.DescribeTags(ctx, &ec2.DescribeTagsInput{Filters: append(Where("key", TagToken), Where("value", token)...)})
		if err != nil || len(out.Tags) == 0 {
			return errors.Join(err, errors.New("not listed"))
		}
		id = sdk.ToString(out.Tags[0].ResourceId)
		return nil
	})
	switch {
	case missing == nil:
		return id, nil
	case isUnsure(err):
		return "", fmt.Errorf("%w. It is not listed, so nothing seems to be made: apply again", err)
	}
	return "", err
}
