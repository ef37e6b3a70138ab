package ec2

import (
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/strake-k8s/strake/internal/provider/aws"
	"github.com/strake-k8s/strake/internal/sandbox/awssim"
	"github.com/strake-k8s/strake/internal/testenv"
)

// bucketAs returns a client of S3 with the rights of a node's role.
func (w fixture) bucketAs(node string) *s3.Client {
	return s3.New(s3.Options{
		Region: region, UsePathStyle: true, BaseEndpoint: w.as(node).Options().BaseEndpoint,
		Credentials: credentials.NewStaticCredentialsProvider(awssim.InstanceKey, awssim.InstanceSecret, ""),
	})
}

func TestControlPlanesMayStoreOnlyTheirOwnBackups(t *testing.T) {
	const backups = `backup: {schedule: "0 3 * * *", s3: {bucket: acme, region: ` + region + `}, ` +
		"recipients: [age1ql3z7hjy54pw3hyww5ayyfg7zqgvc7w3j2elw8zmrj2kg5sfn9aqmcac8p]}\n"
	w := start(t, withKubernetes+twoPools)
	w.sim.CreateBucket(region, "acme")
	w.apply()
	w.edit(twoPools, twoPools+backups)
	w.plans("update role/control-plane")
	w.apply()

	ctx, plane, bucket, own := t.Context(), w.bucketAs("t-c-1"), new("acme"), new("strake-backups/t/id/1.backup")
	put := func(client *s3.Client, key string) error {
		return aws.Failed(client.PutObject(ctx, &s3.PutObjectInput{Bucket: bucket, Key: &key, Body: strings.NewReader("data")}))
	}
	list := func(prefix string) error {
		return aws.Failed(plane.ListObjectsV2(ctx, &s3.ListObjectsV2Input{Bucket: bucket, Prefix: &prefix}))
	}
	testenv.Must(t, put(plane, *own))
	testenv.Must(t, list("strake-backups/t/id/"))
	for what, err := range map[string]error{
		"a worker's backup":        put(w.bucketAs("t-n-1"), *own),
		"another cluster's backup": put(plane, "strake-backups/t-2/id/1.backup"),
		"listing the others":       list("strake-backups/"),
		"reading a backup":         aws.Failed(plane.GetObject(ctx, &s3.GetObjectInput{Bucket: bucket, Key: own})),
		"reading the state":        aws.Failed(plane.GetObject(ctx, &s3.GetObjectInput{Bucket: bucket, Key: new("strake/t/state.json")})),
	} {
		if !aws.Denied(err) {
			t.Errorf("%s gives %v, and should be denied", what, err)
		}
	}
	must(plane.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: bucket, Key: own}))
	if result := w.destroy(); !strings.Contains(result.Stdout+result.Stderr, "s3://acme/strake-backups/t/") {
		t.Errorf("destroy does not say that it keeps the backups:\n%s%s", result.Stdout, result.Stderr)
	}
}
