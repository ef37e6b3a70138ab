package workspace

import (
	"context"
	"path"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/provider/aws"
	"github.com/strake-k8s/strake/internal/secret"
	"github.com/strake-k8s/strake/internal/state/bucket"
)

func placeOf(ctx context.Context, settings v1.S3, cluster string, redactor *secret.Redactor) (bucket.Place, error) {
	config, err := aws.Load(ctx, aws.Options{Region: settings.Region, Profile: settings.Profile, Role: settings.Role, Redactor: redactor})
	if err != nil {
		return bucket.Place{}, err
	}
	client := s3.NewFromConfig(config, func(o *s3.Options) {
		if settings.Endpoint != "" {
			o.BaseEndpoint = &settings.Endpoint
		}
		// Other stores seldom have a host name for each bucket.
		o.UsePathStyle = o.BaseEndpoint != nil
	})
	return bucket.Place{
		Client: client, Bucket: settings.Bucket, Prefix: path.Join(settings.Prefix, cluster) + "/", Lease: settings.Lease.Value(),
	}, nil
}
