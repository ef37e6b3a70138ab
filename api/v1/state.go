package v1

// State says where the state is kept, and how.
type State struct {
	// A bucket, through which several people or a pipeline share the cluster. The default is .strake/NAME/ beside the
	// file.
	S3 *S3 `json:"s3,omitempty"`
	// age public keys. With any, the state is encrypted to all of them. STRAKE_AGE_KEY holds your own secret key, or
	// STRAKE_AGE_KEY_FILE names its file. A bucket needs them wherever Strake makes the machines, since the state then
	// has their SSH keys.
	Recipients []string `json:"recipients,omitempty"`
}

// S3 is a place in a bucket. Credentials come from AWS's usual variables and files.
type S3 struct {
	// The bucket, which has to exist.
	Bucket string `json:"bucket"`
	// The bucket's region.
	Region string `json:"region"`
	// The state is under PREFIX/NAME/. The default is strake.
	Prefix string `json:"prefix,omitempty"`
	// A profile in AWS's configuration files.
	Profile string `json:"profile,omitempty"`
	// The ARN of a role to assume.
	Role string `json:"role,omitempty"`
	// The URL of another store with S3's API. It has to honour If-Match and If-None-Match.
	Endpoint string `json:"endpoint,omitempty"`
	// How long the lock outlives a holder that has died, from 3s to 1h. The default is 1m.
	Lease Duration `json:"lease,omitempty"`
}
