// Package aws holds what the providers on AWS share: the session, tags, images, and the handling of AWS's errors and
// delays. Its folders hold the resources that they share.
package aws

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	classic "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go/logging"

	"github.com/strake-k8s/strake/internal/secret"
)

// Options say as whom and where to act. The SDK's usual variables and files supply the rest, endpoints included.
type Options struct {
	Region, Profile string
	// Role is the ARN of a role to assume.
	Role string
	// Proxy is the URL of an HTTP proxy, in place of the one that the environment names.
	Proxy string
	// Redactor, if set, is told of the credentials.
	Redactor *secret.Redactor
	// Timing is RealTiming unless it is set.
	Timing Timing
}

// Timing holds how long AWS is waited for. Tests shorten it.
type Timing struct {
	// Poll is the time between two looks at something that is changing.
	Poll time.Duration
	// Lag is the longest that a new object is expected to stay out of listings.
	Lag time.Duration
	// Patience is how long a change may take.
	Patience time.Duration
}

// RealTiming suits AWS itself.
func RealTiming() Timing {
	return Timing{Poll: time.Second, Lag: 20 * time.Second, Patience: 10 * time.Minute}
}

// Session holds the clients of one region.
type Session struct {
	// Config makes the clients of other services. They retry, slow down and explain their errors as these do.
	Config  sdk.Config
	EC2     *ec2.Client
	ELB     *elb.Client
	Classic *classic.Client
	IAM     *iam.Client
	Prices  *Prices
	Timing
}

// Open returns a session. It contacts nothing.
func Open(ctx context.Context, options Options) (*Session, error) {
	if options.Timing == (Timing{}) {
		options.Timing = RealTiming()
	}
	cfg, err := Load(ctx, options)
	if err != nil {
		return nil, err
	}
	s := &Session{
		Config: cfg, EC2: ec2.NewFromConfig(cfg), ELB: elb.NewFromConfig(cfg), Classic: classic.NewFromConfig(cfg), IAM: iam.NewFromConfig(cfg),
		Timing: options.Timing,
	}
	s.Prices = newPrices(s, options)
	return s, nil
}

// Load returns the SDK's configuration alone. It contacts nothing.
func Load(ctx context.Context, options Options) (sdk.Config, error) {
	proxy := http.ProxyFromEnvironment
	if options.Proxy != "" {
		address, err := url.Parse(options.Proxy)
		if err != nil {
			return sdk.Config{}, fmt.Errorf("the proxy for AWS is not a URL: %w", err)
		}
		proxy = http.ProxyURL(address)
	}
	client := awshttp.NewBuildableClient().WithTransportOptions(func(t *http.Transport) {
		t.Proxy, t.ResponseHeaderTimeout, t.MaxIdleConnsPerHost = proxy, 5*time.Minute, 64
	})
	cfg, err := config.LoadDefaultConfig(ctx,
		config.WithRegion(options.Region), config.WithSharedConfigProfile(options.Profile), config.WithHTTPClient(client),
		config.WithAppID("strake"), config.WithLogger(logging.Nop{}), config.WithRetryer(options.retryer),
		config.WithCredentialsCacheOptions(renewEarly),
	)
	if _, asks := errors.AsType[config.AssumeRoleTokenProviderNotSetError](err); asks {
		return cfg, errors.New("the AWS profile needs an MFA code, which Strake does not ask for: " +
			"put the output of `aws configure export-credentials --format env` into the environment, in place of the profile")
	}
	if err != nil {
		return cfg, fmt.Errorf("reading the AWS configuration: %w", err)
	}
	cfg.APIOptions = append(cfg.APIOptions, explainErrors, noteEffects, showCalls, new(pacer).install)
	cfg.Credentials = &watched{CredentialsProvider: cfg.Credentials, redactor: options.Redactor}
	if options.Role != "" {
		cfg = Assume(cfg, options.Role, options.Redactor)
	}
	return cfg, nil
}

// renewEarly keeps a long apply from signing with credentials that have expired by AWS's clock, though not by ours.
func renewEarly(options *sdk.CredentialsCacheOptions) { options.ExpiryWindow = time.Minute }

func (o Options) retryer() sdk.Retryer {
	longest := 8 * RealTiming().Poll
	if o.Timing.Poll > 0 {
		longest = 8 * o.Timing.Poll
	}
	return retry.NewStandard(func(s *retry.StandardOptions) {
		// The SDK's budget of retries would run out in one burst of throttled calls.
		s.MaxAttempts, s.RateLimiter = 6, ratelimit.None
		s.MaxBackoff, s.Backoff = longest, backoff(longest)
		s.Retryables = append([]retry.IsErrorRetryable{retry.IsErrorRetryableFunc(permanentFailure)}, s.Retryables...)
	})
}

// Assume returns a configuration that acts as a role.
func Assume(cfg sdk.Config, role string, redactor *secret.Redactor) sdk.Config {
	assumed := stscreds.NewAssumeRoleProvider(sts.NewFromConfig(cfg), role, func(o *stscreds.AssumeRoleOptions) {
		o.RoleSessionName = "strake"
	})
	cfg = cfg.Copy()
	cfg.Credentials = &watched{CredentialsProvider: sdk.NewCredentialsCache(assumed, renewEarly), redactor: redactor}
	return cfg
}

// watched tells the redactor of credentials as they are fetched.
type watched struct {
	sdk.CredentialsProvider
	redactor *secret.Redactor
	told     sync.Map
}

func (w *watched) Retrieve(ctx context.Context) (sdk.Credentials, error) {
	credentials, err := w.CredentialsProvider.Retrieve(ctx)
	if err != nil {
		return credentials, credentialsError{err}
	}
	if _, told := w.told.LoadOrStore(credentials.AccessKeyID, true); !told && w.redactor != nil {
		w.redactor.Add(credentials.SecretAccessKey)
		w.redactor.Add(credentials.SessionToken)
	}
	return credentials, nil
}

// Region returns the session's region.
func (s *Session) Region() string { return s.Config.Region }

// Caller returns the account and the ARN that the session acts as.
func (s *Session) Caller(ctx context.Context) (account, arn string, err error) {
	out, err := sts.NewFromConfig(s.Config).GetCallerIdentity(ctx, &sts.GetCallerIdentityInput{})
	if err != nil {
		return "", "", err
	}
	return sdk.ToString(out.Account), sdk.ToString(out.Arn), nil
}

// Place names an account's part of the session's region. States hold this text.
func (s *Session) Place(account string) string { return "AWS account " + account + ", " + s.Region() }

// Partition returns the part of ARNs that a region's name implies.
func Partition(region string) string {
	switch {
	case strings.HasPrefix(region, "cn-"):
		return "aws-cn"
	case strings.HasPrefix(region, "us-gov-"):
		return "aws-us-gov"
	}
	return "aws"
}
