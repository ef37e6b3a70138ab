package object

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// parallel bounds the requests that one operation has in flight.
const parallel = 16

// Client reaches one cluster. It is also the RESTClientGetter that Helm asks for, so Helm reads no kubeconfig.
type Client struct {
	Core     corev1client.CoreV1Interface
	Metadata metadata.Interface

	config    *rest.Config
	transport http.RoundTripper
	cancel    context.CancelFunc
	dynamic   dynamic.Interface
	discovery discovery.CachedDiscoveryInterface
	mapper    *restmapper.DeferredDiscoveryRESTMapper
}

// Connect makes a client whose requests all end with ctx. It sends none itself.
func Connect(ctx context.Context, cfg *rest.Config) (*Client, error) {
	server, _, err := rest.DefaultServerUrlFor(cfg)
	if err != nil {
		return nil, err
	}
	// client-go shares no transport that has a custom Dial, and Helm makes many clients.
	transport, err := rest.TransportFor(cfg)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	c := &Client{transport: transport, cancel: cancel, config: &rest.Config{
		Host: server.String(), Transport: Within(ctx, transport), Timeout: cfg.Timeout, UserAgent: "strake",
		QPS: -1, WarningHandlerWithContext: rest.NoWarnings{},
	}}
	var errs [4]error
	var direct *discovery.DiscoveryClient
	c.Core, errs[0] = corev1client.NewForConfig(c.config)
	c.Metadata, errs[1] = metadata.NewForConfig(c.config)
	c.dynamic, errs[2] = dynamic.NewForConfig(c.config)
	direct, errs[3] = discovery.NewDiscoveryClientForConfig(c.config)
	c.discovery = memory.NewMemCacheClient(direct)
	c.mapper = restmapper.NewDeferredDiscoveryRESTMapper(c.discovery)
	return c, errors.Join(errs[:]...)
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// Within returns a transport whose requests end with ctx, for Helm's calls that take no context.
func Within(ctx context.Context, next http.RoundTripper) http.RoundTripper {
	return roundTripper(func(r *http.Request) (*http.Response, error) {
		joined, cancel := context.WithCancel(r.Context())
		context.AfterFunc(ctx, cancel)
		return next.RoundTrip(r.WithContext(joined))
	})
}

// Close ends the client's requests and drops its connections.
func (c *Client) Close() {
	c.cancel()
	utilnet.CloseIdleConnectionsFor(c.transport)
}

// ToRESTConfig is for Helm.
func (c *Client) ToRESTConfig() (*rest.Config, error) { return rest.CopyConfig(c.config), nil }

// ToDiscoveryClient is for Helm.
func (c *Client) ToDiscoveryClient() (discovery.CachedDiscoveryInterface, error) {
	return c.discovery, nil
}

// ToRESTMapper is for Helm.
func (c *Client) ToRESTMapper() (meta.RESTMapper, error) { return c.mapper, nil }

// ToRawKubeConfigLoader is for Helm.
func (c *Client) ToRawKubeConfigLoader() clientcmd.ClientConfig {
	return clientcmd.NewDefaultClientConfig(clientcmdapi.Config{}, &clientcmd.ConfigOverrides{})
}

// Scoped returns ref without a namespace if its kind has none. A kind that the cluster lacks keeps its namespace.
func (c *Client) Scoped(ref Ref) (Ref, error) {
	mapping, err := c.mapper.RESTMapping(ref.groupKind())
	if meta.IsNoMatchError(err) {
		return ref, nil
	}
	if err == nil && mapping.Scope.Name() == meta.RESTScopeNameRoot {
		ref.Namespace = ""
	}
	return ref, err
}

// Place returns copies of objects, with namespace set on the namespaced ones that name none.
func (c *Client) Place(objects []Object, namespace string) ([]Object, error) {
	placed := make([]Object, len(objects))
	for i, o := range objects {
		ref := o.Ref()
		if ref.Namespace == "" {
			ref.Namespace = namespace
		}
		ref, err := c.Scoped(ref)
		if err != nil {
			return nil, err
		}
		placed[i] = Object{Unstructured: o.DeepCopy(), Source: o.Source}
		placed[i].SetNamespace(ref.Namespace)
	}
	return placed, nil
}

// Prerequisites returns an object's namespace and the CRD of its kind, where it has them.
func (c *Client) Prerequisites(ref Ref) []Ref {
	var refs []Ref
	if ref.Namespace != "" {
		refs = append(refs, Namespace(ref.Namespace))
	}
	if mapping, err := c.mapper.RESTMapping(ref.groupKind()); err == nil && !ref.Builtin() {
		refs = append(refs, Ref{Group: crdGroup, Kind: crdKind, Name: mapping.Resource.GroupResource().String()})
	}
	return refs
}

// Serves reports whether the cluster serves the kind of the CustomResourceDefinition with this name.
func (c *Client) Serves(crd string) (bool, error) {
	_, err := c.mapper.KindsFor(schema.ParseGroupResource(crd).WithVersion(""))
	if meta.IsNoMatchError(err) {
		return false, nil
	}
	return err == nil, err
}

func (c *Client) resource(ref Ref, version ...string) (dynamic.ResourceInterface, error) {
	mapping, err := c.mapper.RESTMapping(ref.groupKind(), version...)
	if err != nil {
		return nil, err
	}
	if mapping.Scope.Name() == meta.RESTScopeNameRoot {
		ref.Namespace = ""
	}
	return c.dynamic.Resource(mapping.Resource).Namespace(ref.Namespace), nil
}

// get returns nil if the cluster has no such object or kind.
func (c *Client) get(ctx context.Context, ref Ref, version ...string) (*unstructured.Unstructured, error) {
	resource, err := c.resource(ref, version...)
	var live *unstructured.Unstructured
	if err == nil {
		live, err = resource.Get(ctx, ref.Name, metav1.GetOptions{})
	}
	if meta.IsNoMatchError(err) || apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", ref, err)
	}
	return live, nil
}

// Live holds objects as the cluster has them. One that does not exist is nil.
type Live map[Ref]*unstructured.Unstructured

// Lookup reads objects with one list for each kind. Only those without the Owner label take a request of their own.
func (c *Client) Lookup(ctx context.Context, refs []Ref) (Live, error) {
	refs = Sorted(refs)
	var kinds []schema.GroupKind
	for _, ref := range refs {
		if !slices.Contains(kinds, ref.groupKind()) {
			kinds = append(kinds, ref.groupKind())
		}
	}
	owned := make([]Live, len(kinds))
	err := Each(kinds, func(i int, kind schema.GroupKind) (err error) {
		owned[i], err = c.listOwned(ctx, kind)
		return err
	})
	if err != nil {
		return nil, err
	}
	found := make([]*unstructured.Unstructured, len(refs))
	err = Each(refs, func(i int, ref Ref) (err error) {
		if found[i] = owned[slices.Index(kinds, ref.groupKind())][ref]; found[i] == nil {
			found[i], err = c.get(ctx, ref)
		}
		return err
	})
	live := Live{}
	for i, ref := range refs {
		live[ref] = found[i]
	}
	return live, err
}

func (c *Client) listOwned(ctx context.Context, kind schema.GroupKind) (Live, error) {
	resource, err := c.resource(Ref{Group: kind.Group, Kind: kind.Kind})
	var list *unstructured.UnstructuredList
	if err == nil {
		// The second term leaves out the Secrets that hold Helm's history, which are large.
		list, err = resource.List(ctx, metav1.ListOptions{LabelSelector: Owner + ",owner!=helm"})
	}
	if meta.IsNoMatchError(err) || apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("listing objects of kind %s: %w", kind, err)
	}
	live := Live{}
	for i := range list.Items {
		live[RefOf(&list.Items[i])] = &list.Items[i]
	}
	return live, nil
}

// Each calls do for all items, several at a time, and returns the first error.
func Each[T any](items []T, do func(int, T) error) error {
	var group errgroup.Group
	group.SetLimit(parallel)
	for i, item := range items {
		group.Go(func() error { return do(i, item) })
	}
	return group.Wait()
}
