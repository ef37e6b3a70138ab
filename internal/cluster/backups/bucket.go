// Package backups reaches the bucket of the scheduled backups from the operator's computer.
package backups

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/node/backup/agent"
	"github.com/strake-k8s/strake/internal/provider/aws"
	"github.com/strake-k8s/strake/internal/secret"
	"github.com/strake-k8s/strake/internal/state/bucket"
)

// The variables that hold the control planes' key.
const (
	idVariable     = "STRAKE_BACKUP_ACCESS_KEY_ID"
	secretVariable = "STRAKE_BACKUP_SECRET_ACCESS_KEY"
	// Variables names both for the user.
	Variables = idVariable + " and " + secretVariable
)

// GivenKey returns the key in the environment, which is zero if there is none or if the file needs none.
func GivenKey(file *config.Cluster) (agent.Key, error) {
	key := agent.Key{ID: strings.TrimSpace(os.Getenv(idVariable)), Secret: strings.TrimSpace(os.Getenv(secretVariable))}
	switch {
	case !file.BackupsUseKey():
		return agent.Key{}, nil
	case (key.ID == "") != (key.Secret == ""):
		return agent.Key{}, errors.New("only one of " + Variables + " is set: set both")
	case key.ID != "" && key.ID == os.Getenv("AWS_ACCESS_KEY_ID"):
		return agent.Key{}, errors.New(idVariable + " is your own AWS_ACCESS_KEY_ID, which no node gets: make a key for the control planes alone")
	}
	return key, nil
}

// Connect returns a client of a bucket, with the operator's credentials and the other settings of backup.s3.
func Connect(ctx context.Context, file *config.Cluster, name, prefix string, redactor *secret.Redactor) (agent.S3, error) {
	settings := cmp.Or(file.Backup.S3, &v1.BackupS3{})
	loaded, err := aws.Load(ctx, aws.Options{Region: settings.Region, Profile: settings.Profile, Role: settings.Role, Redactor: redactor})
	if err == nil && loaded.Region == "" {
		err = fmt.Errorf("the region of %s is not known: set backup.s3, or AWS_REGION", name)
	}
	place := agent.Bucket{Name: name, Region: loaded.Region, Endpoint: cmp.Or(settings.Endpoint, sdk.ToString(loaded.BaseEndpoint)), Prefix: prefix}
	return agent.S3{Bucket: place, Credentials: loaded.Credentials}, err
}

// State returns the state's place, if that is in a bucket.
func State(file *config.Cluster) (_ agent.Bucket, inBucket bool) {
	s3 := file.State.S3
	if s3 == nil {
		return agent.Bucket{}, false
	}
	return agent.Bucket{Name: s3.Bucket, Region: s3.Region, Endpoint: s3.Endpoint, Prefix: path.Join(s3.Prefix, file.Name) + "/"}, true
}

// Foreign returns the places that the control planes must not read: the state, the backups of clusters with longer or
// other names, and the rest of the bucket.
func Foreign(ctx context.Context, file *config.Cluster, redactor *secret.Redactor) (places []agent.Foreign) {
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	own, s3 := file.BackupPrefix(), file.Backup.S3
	client, err := Connect(ctx, file, s3.Bucket, "", redactor)
	if state, inBucket := State(file); inBucket {
		// Where the environment names the endpoint, it holds for the state too.
		if s3.Endpoint == "" {
			state.Endpoint = cmp.Or(state.Endpoint, client.Endpoint)
		}
		places = append(places, agent.Foreign{Bucket: state, Objects: []string{bucket.SnapshotName}, OtherStore: file.State.S3.Endpoint != s3.Endpoint})
	}
	for _, prefix := range slices.Compact([]string{strings.TrimSuffix(own, "/") + "-", strings.TrimSuffix(own, file.Name+"/"), ""}) {
		place := agent.Foreign{Bucket: agent.Bucket{Name: s3.Bucket, Region: s3.Region, Endpoint: cmp.Or(s3.Endpoint, client.Endpoint), Prefix: prefix}}
		// An operator who may not list the bucket knows of no object to try, which leaves the listings.
		var objects []agent.Object
		if err == nil {
			objects, _, err = client.Page(ctx, prefix, "")
		}
		if i := slices.IndexFunc(objects, func(o agent.Object) bool { return o.Size > 0 && !strings.HasPrefix(o.Name, own) }); i >= 0 {
			place.Objects = []string{strings.TrimPrefix(objects[i].Name, prefix)}
		}
		places = append(places, place)
	}
	return places
}
