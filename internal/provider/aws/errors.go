package aws

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/middleware"
)

// Code returns the code of an error that AWS sent, or "".
func Code(err error) string {
	if sent, ok := errors.AsType[smithy.APIError](err); ok {
		return sent.ErrorCode()
	}
	return ""
}

// Is reports whether AWS sent an error with one of the codes.
func Is(err error, codes ...string) bool { return err != nil && slices.Contains(codes, Code(err)) }

// NotFound reports whether AWS knows no such object, in any service's words.
func NotFound(err error) bool {
	code := Code(err)
	return strings.Contains(code, "NotFound") || strings.HasPrefix(code, "NoSuch")
}

// behind reports whether EC2 has yet to learn of an instance's new type, or of a gateway's attachment.
func behind(err error) bool {
	return Is(err, "InvalidParameterValue") &&
		(strings.Contains(err.Error(), "LaunchPlan instance type does not match") || strings.Contains(err.Error(), "belong to different networks"))
}

// Denied reports whether a permission is missing.
func Denied(err error) bool {
	return Is(err, "UnauthorizedOperation", "AccessDenied", "AccessDeniedException")
}

// Ignore returns nil in place of an error with one of the codes.
func Ignore(err error, codes ...string) error {
	if Is(err, codes...) {
		return nil
	}
	return err
}

// Gone returns nil in place of an error that says that the object does not exist.
func Gone(err error) error {
	if NotFound(err) {
		return nil
	}
	return err
}

// Failed returns only the error of a call.
func Failed[T any](_ T, err error) error { return err }

type credentialsError struct{ error }

func (e credentialsError) Unwrap() error { return e.error }

// permanentFailure keeps the SDK from retrying a permanent error that looks temporary because its status is 500.
func permanentFailure(err error) sdk.Ternary {
	if _, none := errors.AsType[credentialsError](err); none || lacksCapacity(Code(err)) {
		return sdk.FalseTernary
	}
	return sdk.UnknownTernary
}

func lacksCapacity(code string) bool {
	return strings.HasPrefix(code, "Insufficient") && strings.HasSuffix(code, "Capacity")
}

// action returns the current call as a policy names it.
func action(ctx context.Context) string {
	service := strings.ToLower(strings.ReplaceAll(awsmiddleware.GetServiceID(ctx), " ", ""))
	switch service {
	case "elasticloadbalancingv2":
		service = "elasticloadbalancing"
	case "eventbridge":
		service = "events"
	}
	return service + ":" + awsmiddleware.GetOperationName(ctx)
}

// explained is an error in few words, with what to do about it.
type explained struct {
	text  string
	cause error
}

func (e explained) Error() string { return e.text }
func (e explained) Unwrap() error { return e.cause }

func explainErrors(stack *middleware.Stack) error {
	return stack.Initialize.Add(middleware.InitializeMiddlewareFunc("Explain",
		func(ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler,
		) (middleware.InitializeOutput, middleware.Metadata, error) {
			out, metadata, err := next.HandleInitialize(ctx, in)
			return out, metadata, explain(action(ctx), awsmiddleware.GetRegion(ctx), err)
		}), middleware.After)
}

func explain(action, region string, err error) error {
	if none, ok := errors.AsType[credentialsError](err); ok {
		if _, already := errors.AsType[explained](err); already {
			return none.error
		}
		return explained{fmt.Sprintf("there are no usable AWS credentials. Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and "+
			"AWS_SECRET_ACCESS_KEY, or log in again with `aws sso login`: %v", none), err}
	}
	sent, ok := errors.AsType[smithy.APIError](err)
	if !ok {
		return err
	}
	// The encoded part is a page of text that only STS can read.
	message, _, _ := strings.Cut(sent.ErrorMessage(), " Encoded authorization failure message")
	text := sent.ErrorCode() + ": " + strings.TrimSuffix(message, ".")
	if advice := advise(action, region, err); advice != "" {
		text += ". " + advice
	}
	return explained{text, err}
}

func advise(action, region string, err error) string {
	switch code := Code(err); {
	case Denied(err):
		return "A permission is missing: allow " + action + ", and any other action named here, in the policy of these credentials"
	case Is(err, "AuthFailure", "InvalidClientTokenId", "UnrecognizedClientException", "SignatureDoesNotMatch", "ExpiredToken",
		"ExpiredTokenException", "RequestExpired"):
		return "AWS does not accept the credentials: renew them, and check this computer's clock and that " + region + " is enabled"
	case throttled(err) && !strings.HasPrefix(code, "LimitExceeded"):
		return "AWS kept throttling " + action + ", whose rate the whole account shares: try again"
	case lacksCapacity(code), code == "SpotMaxPriceTooLow":
		return "AWS lacks the capacity just now: try again later, or choose another type or zone"
	case code == "InsufficientFreeAddressesInSubnet":
		return "The subnet is full: use more zones, or a larger network"
	case code == "TagLimitExceeded", code == "TooManyTags":
		return "An object has at most 50 tags: take off some of those that were added outside Strake"
	case strings.Contains(code, "LimitExceeded"), strings.HasPrefix(code, "TooMany"), code == "MaxSpotInstanceCountExceeded":
		return "The account has reached its quota" + quota(code) + " in " + region + ": free some, or raise it in Service Quotas"
	}
	return ""
}

func quota(code string) string {
	return map[string]string{
		"VpcLimitExceeded":                        " of VPCs",
		"InternetGatewayLimitExceeded":            " of internet gateways",
		"AddressLimitExceeded":                    " of Elastic IPs",
		"NatGatewayLimitExceeded":                 " of NAT gateways",
		"VcpuLimitExceeded":                       " of On-Demand vCPUs",
		"InstanceLimitExceeded":                   " of instances",
		"MaxSpotInstanceCountExceeded":            " of Spot vCPUs",
		"VolumeLimitExceeded":                     " of EBS storage",
		"RulesPerSecurityGroupLimitExceeded":      " of rules in a security group",
		"SecurityGroupsPerInterfaceLimitExceeded": " of security groups on an interface",
		"TooManyLoadBalancers":                    " of load balancers",
	}[code]
}
