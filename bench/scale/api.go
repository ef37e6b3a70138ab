package main

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/util/keyutil"

	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
)

// api stands in for the API servers and etcd, at the far end of every tunnel. It keeps objects and checks nothing.
type api struct {
	server *httptest.Server
	etcd   *etcd
	// cert and key are PEM, and serve as every CA, server and client.
	cert, key string
	calls     atomic.Int64

	mu sync.Mutex
	// objects are by their collection's path, and then by name.
	objects map[string]map[string]runtime.Object
}

func startAPI() (*api, error) {
	a := &api{etcd: newEtcd(), objects: map[string]map[string]runtime.Object{}}
	a.put("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", kube.AdminBinding, kube.Rights(nil, false)[0])
	a.server = httptest.NewUnstartedServer(a)
	a.server.EnableHTTP2 = true
	a.server.StartTLS()
	key, err := keyutil.MarshalPrivateKeyToPEM(a.server.TLS.Certificates[0].PrivateKey)
	a.cert, a.key = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.server.Certificate().Raw})), string(key)
	return a, err
}

func (a *api) kubeconfig() string {
	return fmt.Sprintf(`{"current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c"}}], `+
		`"clusters": [{"name": "c", "cluster": {"server": "https://%s", "certificate-authority-data": %q}}]}`,
		kubeadm.Endpoint, base64.StdEncoding.EncodeToString([]byte(a.cert)))
}

func (a *api) tunnel(channel io.ReadWriteCloser) {
	defer channel.Close()
	conn, err := new(net.Dialer).DialContext(context.Background(), "tcp", a.server.Listener.Addr().String())
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(conn, channel)
		conn.Close()
	}()
	_, _ = io.Copy(channel, conn)
}

// register makes what a kubelet does as its node joins.
func (a *api) register(name, address string, controlPlane bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{
		corev1.LabelHostname: name, corev1.LabelOSStable: "linux", corev1.LabelArchStable: "amd64",
	}}}
	node.Status.NodeInfo.KubeletVersion = "v" + version
	node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: address}}
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	a.put("/api/v1/nodes", name, node)
	pods := []string{"kube-proxy"}
	if controlPlane {
		pods = append(pods, kube.Components()...)
		a.etcd.add(name, address)
	}
	for _, component := range pods {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: component + "-" + name}}
		pod.Status.Phase = corev1.PodRunning
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		a.put("/api/v1/namespaces/kube-system/pods", pod.Name, pod)
	}
}

func (a *api) put(collection, name string, object runtime.Object) {
	if a.objects[collection] == nil {
		a.objects[collection] = map[string]runtime.Object{}
	}
	a.objects[collection][name] = object
}

func (a *api) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	a.calls.Add(1)
	if strings.HasPrefix(r.URL.Path, "/etcdserverpb.") {
		a.etcd.server.ServeHTTP(w, r)
		return
	}
	var sent runtime.Object
	if r.Method != http.MethodGet && r.Method != http.MethodDelete {
		body, err := io.ReadAll(r.Body)
		if err == nil {
			sent, _, err = scheme.Codecs.UniversalDeserializer().Decode(body, nil, nil)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
	}
	reply := a.answer(r, sent)
	if reply == nil {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(reply) // Strake reports a reply that is cut short.
}

// answer returns what to send as JSON, or nil for what does not exist.
func (a *api) answer(r *http.Request, sent runtime.Object) any {
	a.mu.Lock()
	defer a.mu.Unlock()
	collection, name := path.Dir(r.URL.Path), path.Base(r.URL.Path)
	switch sent := sent.(type) {
	case nil:
	case *certificatesv1.CertificateSigningRequest:
		sent.Name, sent.Status.Certificate = "signed", []byte(a.cert)
		a.put(r.URL.Path, sent.Name, sent)
		return sent
	case *corev1.ConfigMap:
		if old, ok := a.objects[collection][name].(*corev1.ConfigMap); ok {
			merged := maps.Clone(old.Data)
			maps.Copy(merged, sent.Data)
			sent.Data = merged
		}
	}
	switch {
	case sent != nil:
		a.put(collection, name, sent)
	case r.Method == http.MethodDelete:
		defer delete(a.objects[collection], name)
	case name == "readyz":
		return "ok"
	case slices.Contains([]string{"nodes", "pods", "secrets", "poddisruptionbudgets"}, name) || surveyed[name].Kind != "":
		return a.list(r)
	}
	return a.objects[collection][name]
}

// surveyed has the lists that the survey of built-in add-ons reads. Its client needs to be told their kinds.
var surveyed = map[string]metav1.TypeMeta{
	"apiservices":    {APIVersion: "apiregistration.k8s.io/v1", Kind: "APIServiceList"},
	"csidrivers":     {APIVersion: "storage.k8s.io/v1", Kind: "CSIDriverList"},
	"daemonsets":     {APIVersion: "apps/v1", Kind: "DaemonSetList"},
	"deployments":    {APIVersion: "apps/v1", Kind: "DeploymentList"},
	"storageclasses": {APIVersion: "storage.k8s.io/v1", Kind: "StorageClassList"},
}

type page struct {
	metav1.TypeMeta
	metav1.ListMeta `json:"metadata"`
	Items           []runtime.Object `json:"items"`
}

func (a *api) list(r *http.Request) (p page) {
	p.TypeMeta = surveyed[path.Base(r.URL.Path)]
	if strings.Contains(r.Header.Get("Accept"), "as=PartialObjectMetadataList") {
		p.TypeMeta = metav1.TypeMeta{APIVersion: "meta.k8s.io/v1", Kind: "PartialObjectMetadataList"}
	}
	objects := a.objects[r.URL.Path]
	from, _ := strconv.Atoi(r.FormValue("continue"))
	names := slices.Sorted(maps.Keys(objects))[from:]
	if limit, _ := strconv.Atoi(r.FormValue("limit")); limit > 0 && limit < len(names) {
		names, p.Continue = names[:limit], strconv.Itoa(from+limit)
	}
	for _, name := range names {
		p.Items = append(p.Items, objects[name])
	}
	return p
}
