package addon

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/strake-k8s/strake/internal/kube/addon/object"
)

const (
	recordNamespace = metav1.NamespaceSystem
	recordPrefix    = "strake.addon."
	recordKey       = "record"
	// A record is stored as a Secret because its digest covers the content of Secrets.
	recordType corev1.SecretType = "strake.dev/addon"
)

// record lists an add-on's objects. An object is added before it is created and removed after it is deleted, so that a
// killed run loses track of none.
type record struct {
	Objects []object.Ref `json:"objects"`
	// After and Timeout are kept for the add-on's removal, when the file no longer has them.
	After   []string      `json:"after,omitempty"`
	Timeout time.Duration `json:"timeout"`
	// Done is false from the start of a change to its end. The fields below describe the last change that ended.
	Done     bool     `json:"done"`
	Digest   string   `json:"digest,omitempty"`
	Chart    string   `json:"chart,omitempty"`
	Revision int      `json:"revision,omitempty"`
	CRDs     []string `json:"definitions,omitempty"`

	// uid and version are those of the Secret, and empty if there is none.
	uid, version string
	// damaged says that the Secret could not be read. The record then counts as empty and not done, so apply writes it anew.
	damaged bool
}

func (r *record) exists() bool { return r.version != "" }

// save fails if someone else has written the record since it was read.
func (r *record) save(ctx context.Context, c *object.Client, name string) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: recordPrefix + name, ResourceVersion: r.version},
		Type:       recordType,
		Data:       map[string][]byte{recordKey: data},
	}
	if secrets := c.Core.Secrets(recordNamespace); r.exists() {
		secret, err = secrets.Update(ctx, secret, metav1.UpdateOptions{})
	} else {
		secret, err = secrets.Create(ctx, secret, metav1.CreateOptions{})
	}
	if err != nil {
		return fmt.Errorf("writing the add-on's record in %s: %w", recordNamespace, err)
	}
	r.uid, r.version = string(secret.UID), secret.ResourceVersion
	return nil
}

func deleteRecord(ctx context.Context, c *object.Client, name string) error {
	err := c.Core.Secrets(recordNamespace).Delete(ctx, recordPrefix+name, metav1.DeleteOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

type releaseID struct{ namespace, name string }

func (id releaseID) String() string { return id.namespace + "/" + id.name }

// history sums up a release's revisions.
type history struct {
	// owner is the add-on whose label the last revision has, if any.
	owner string
	last  int
	// installed means that an install once completed and was not uninstalled.
	installed bool
}

// inventory holds the records and Helm releases of all add-ons in a cluster.
type inventory struct {
	records  map[string]record
	releases map[releaseID]history
}

// readInventory makes two list calls.
func readInventory(ctx context.Context, c *object.Client) (*inventory, error) {
	s := &inventory{records: map[string]record{}, releases: map[releaseID]history{}}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.listRecords(ctx, c) })
	group.Go(func() error { return s.listReleases(ctx, c) })
	return s, group.Wait()
}

func (s *inventory) listRecords(ctx context.Context, c *object.Client) error {
	list, err := c.Core.Secrets(recordNamespace).List(ctx, metav1.ListOptions{FieldSelector: "type=" + string(recordType)})
	if err != nil {
		return fmt.Errorf("listing the add-ons' records: %w", err)
	}
	for _, secret := range list.Items {
		name, named := strings.CutPrefix(secret.Name, recordPrefix)
		if !named {
			continue
		}
		r := record{uid: string(secret.UID), version: secret.ResourceVersion}
		if err := json.Unmarshal(secret.Data[recordKey], &r); err != nil {
			r = record{uid: r.uid, version: r.version, damaged: true}
		}
		s.records[name] = r
	}
	return nil
}

// listReleases reads only the labels of Helm's Secrets, whose bodies hold whole charts.
func (s *inventory) listReleases(ctx context.Context, c *object.Client) error {
	list, err := c.Metadata.Resource(corev1.SchemeGroupVersion.WithResource("secrets")).
		List(ctx, metav1.ListOptions{LabelSelector: "owner=helm", FieldSelector: "type=helm.sh/release.v1"})
	if err != nil {
		return fmt.Errorf("listing Helm's releases: %w", err)
	}
	for _, secret := range list.Items {
		id := releaseID{secret.Namespace, secret.Labels["name"]}
		h := s.releases[id]
		if revision, _ := strconv.Atoi(secret.Labels["version"]); revision > h.last {
			h.last, h.owner = revision, secret.Labels[object.Owner]
		}
		h.installed = h.installed || secret.Labels["status"] == "deployed" || secret.Labels["status"] == "superseded"
		s.releases[id] = h
	}
	return nil
}

// owner returns the add-on that an object belongs to, or "". A `helm upgrade` by hand drops the label and leaves
// Helm's own marks.
func (s *inventory) owner(live *unstructured.Unstructured) string {
	if name := live.GetLabels()[object.Owner]; name != "" {
		return name
	}
	marks := live.GetAnnotations()
	return s.releases[releaseID{marks[releaseNamespaceMark], marks[releaseNameMark]}].owner
}
