package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/kubernetes/scheme"
)

// enoughHistory is long enough for a daily job to have made its calls.
const enoughHistory = 24 * time.Hour

// shortHistory returns a warning if every server started recently, since the absence of calls then proves nothing.
func shortHistory(ctx context.Context, servers []Server, usages []Usage, target string) []string {
	oldest := -1
	for i, usage := range usages {
		if !usage.Since.IsZero() && (oldest < 0 || usage.Since.Before(usages[oldest].Since)) {
			oldest = i
		}
	}
	if oldest < 0 || time.Since(usages[oldest].Since) >= enoughHistory || servers[oldest].Client.keepsEveryAPI(ctx, target) {
		return nil
	}
	return []string{fmt.Sprintf("calls to APIs that Kubernetes %s removes are known only since %s, because the API servers have restarted",
		target, usages[oldest].Since.Local().Format(minuteLayout))}
}

// keepsEveryAPI reports whether the version target is known to have all that the server serves. Stable APIs are never
// removed, and custom resources do not depend on the version.
func (c *Client) keepsEveryAPI(ctx context.Context, target string) bool {
	ctx, cancel := context.WithTimeout(ctx, tryTimeout)
	defer cancel()
	wanted, err := version.ParseGeneric(target)
	if err != nil {
		return false
	}
	groups, err := discover[metav1.APIGroupList](ctx, c, "/apis")
	if err != nil {
		return false
	}
	for _, group := range groups.Groups {
		for _, served := range group.Versions {
			api := schema.GroupVersion{Group: group.Name, Version: served.Version}
			switch {
			case !scheme.Scheme.IsGroupRegistered(api.Group):
			case strings.Contains(api.Version, "alpha"):
				// It may be removed in any release, without notice.
				return false
			case strings.Contains(api.Version, "beta") && !c.keepsBeta(ctx, api, wanted):
				return false
			}
		}
	}
	return true
}

// keepsBeta asks the Go type of each served kind for the release that removes it.
func (c *Client) keepsBeta(ctx context.Context, api schema.GroupVersion, target *version.Version) bool {
	list, err := discover[metav1.APIResourceList](ctx, c, "/apis/"+api.String())
	if err != nil {
		return false
	}
	for _, resource := range list.APIResources {
		if strings.Contains(resource.Name, "/") {
			continue
		}
		// A kind that the library has dropped gives nil.
		object, _ := scheme.Scheme.New(api.WithKind(resource.Kind))
		lifecycle, known := object.(interface{ APILifecycleRemoved() (major, minor int) })
		if !known {
			return false
		}
		if _, minor := lifecycle.APILifecycleRemoved(); minor < 0 || target.Minor() >= uint(minor) {
			return false
		}
	}
	return true
}

// discover reads one document of discovery.
func discover[T metav1.APIGroupList | metav1.APIResourceList](ctx context.Context, c *Client, path string) (document T, err error) {
	body, err := c.Discovery().RESTClient().Get().AbsPath(path).SetHeader("Accept", "application/json").DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(body, &document)
	}
	return document, err
}
