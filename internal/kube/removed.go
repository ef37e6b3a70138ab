package kube

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/metadata"
)

// RemovedAPI is a version of a resource that a later Kubernetes no longer serves.
type RemovedAPI struct {
	schema.GroupVersionResource
	// Release is the minor version that removes it.
	Release string
}

func (a RemovedAPI) String() string { return a.GroupVersion().String() + " " + a.Resource }

// Usage is what one API server has counted since it started.
type Usage struct {
	// Since is zero if the server does not say when it started.
	Since time.Time
	APIs  []RemovedAPI
}

// RemovedAPIUsage asks one API server which of the APIs that it was called on are gone in the version target.
func (c *Client) RemovedAPIUsage(ctx context.Context, target string) (Usage, error) {
	wanted, err := version.ParseGeneric(target)
	if err != nil {
		return Usage{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, tryTimeout)
	defer cancel()
	metrics, err := c.Discovery().RESTClient().Get().AbsPath("/metrics").SetHeader("Accept", "text/plain").Stream(ctx)
	if err != nil {
		return Usage{}, fmt.Errorf("read its metrics: %w", err)
	}
	defer metrics.Close()
	return parseUsage(metrics, wanted)
}

// parseUsage picks two metrics out of some megabytes, which a full parser would hold in memory.
func parseUsage(metrics io.Reader, target *version.Version) (Usage, error) {
	var usage Usage
	label := regexp.MustCompile(`(\w+)="([^"]*)"`)
	lines, counted := bufio.NewScanner(metrics), false
	for lines.Scan() {
		line := lines.Text()
		counted = counted || strings.HasPrefix(line, "apiserver_request_total{")
		if text, ok := strings.CutPrefix(line, "process_start_time_seconds "); ok {
			if seconds, err := strconv.ParseFloat(text, 64); err == nil {
				usage.Since = time.Unix(int64(seconds), 0)
			}
		}
		if !strings.HasPrefix(line, "apiserver_requested_deprecated_apis{") {
			continue
		}
		labels := map[string]string{}
		for _, match := range label.FindAllStringSubmatch(line, -1) {
			labels[match[1]] = match[2]
		}
		api := RemovedAPI{
			GroupVersionResource: schema.GroupVersionResource{Group: labels["group"], Version: labels["version"], Resource: labels["resource"]},
			Release:              labels["removed_release"],
		}
		// An API that is only deprecated names no release.
		if removed, err := version.ParseGeneric(api.Release); err == nil && target.AtLeast(removed) && !slices.Contains(usage.APIs, api) {
			usage.APIs = append(usage.APIs, api)
		}
	}
	if err := lines.Err(); err != nil {
		return Usage{}, fmt.Errorf("read its metrics: %w", err)
	}
	if !counted {
		return Usage{}, errors.New("its metrics count no requests")
	}
	return usage, nil
}

// Writer is a client that has written objects, under the name that it gave itself.
type Writer struct {
	Manager string
	// Object is the one that it wrote last, at the time Last.
	Object string
	Last   time.Time
}

// Writers returns the clients that the managedFields of existing objects show to have used an API, the latest first.
// Listing counts as a call of that API, so ask a server that has counted one already.
func (c *Client) Writers(ctx context.Context, api RemovedAPI) ([]Writer, error) {
	client, err := metadata.NewForConfigAndClient(c.Config, c.http)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, tryTimeout)
	defer cancel()
	writers := map[string]Writer{}
	for options := (metav1.ListOptions{Limit: pageSize}); ; {
		list, err := client.Resource(api.GroupVersionResource).List(ctx, options)
		if err != nil {
			return nil, fmt.Errorf("list %s: %w", api.Resource, err)
		}
		for _, object := range list.Items {
			for _, entry := range object.ManagedFields {
				writer := Writer{Manager: entry.Manager, Object: strings.TrimPrefix(object.Namespace+"/"+object.Name, "/")}
				if entry.Time != nil {
					writer.Last = entry.Time.Time
				}
				if earlier, seen := writers[entry.Manager]; entry.APIVersion == api.GroupVersion().String() && (!seen || writer.Last.After(earlier.Last)) {
					writers[entry.Manager] = writer
				}
			}
		}
		if options.Continue = list.Continue; list.Continue == "" {
			break
		}
	}
	return slices.SortedFunc(maps.Values(writers), func(a, b Writer) int {
		return cmp.Or(b.Last.Compare(a.Last), strings.Compare(a.Manager, b.Manager))
	}), nil
}

// Server is one API server, with a client that reaches no other.
type Server struct {
	Name   string
	Client *Client
}

// RemovedAPIWarnings returns a warning for each API that the servers were called on and the version target removes, and
// for each server that cannot tell. If all have started lately, it also says how far back calls are known.
func RemovedAPIWarnings(ctx context.Context, servers []Server, target string) []string {
	usages, errs := make([]Usage, len(servers)), make([]error, len(servers))
	var asking sync.WaitGroup
	for i, server := range servers {
		asking.Go(func() { usages[i], errs[i] = server.Client.RemovedAPIUsage(ctx, target) })
	}
	asking.Wait()
	var warnings []string
	called := map[RemovedAPI][]int{}
	for i, server := range servers {
		if errs[i] != nil {
			warnings = append(warnings, fmt.Sprintf("it is not known whether clients call APIs that Kubernetes %s removes through %s: %v", target, server.Name, errs[i]))
		}
		for _, api := range usages[i].APIs {
			called[api] = append(called[api], i)
		}
	}
	for _, api := range slices.SortedFunc(maps.Keys(called), func(a, b RemovedAPI) int { return strings.Compare(a.String(), b.String()) }) {
		var through []string
		for _, i := range called[api] {
			name := servers[i].Name
			if since := usages[i].Since; !since.IsZero() {
				name += " since " + since.Local().Format(minuteLayout)
			}
			through = append(through, name)
		}
		warnings = append(warnings, fmt.Sprintf("Kubernetes %s removes %s, which was called through %s. %s. "+
			"A client that only reads cannot be named, and may be the controller manager, which watches every resource; "+
			"an audit log marks each call with k8s.io/removed-release",
			api.Release, api, strings.Join(through, ", "), describeWriters(servers[called[api][0]].Client.Writers(ctx, api))))
	}
	return append(warnings, shortHistory(ctx, servers, usages, target)...)
}

const minuteLayout = "2006-01-02 15:04"

func describeWriters(writers []Writer, err error) string {
	if err != nil {
		return "Who writes through it is not known: " + err.Error()
	}
	if len(writers) == 0 {
		return "No existing object was written through it"
	}
	names := make([]string, len(writers))
	for i, writer := range writers {
		where := writer.Object
		if !writer.Last.IsZero() {
			where += ", " + writer.Last.Local().Format(minuteLayout)
		}
		names[i] = fmt.Sprintf("%q (%s)", writer.Manager, where)
	}
	return "Clients that wrote through it: " + some(names, ", ")
}
