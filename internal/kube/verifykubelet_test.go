package kube

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/net/websocket"
	corev1 "k8s.io/api/core/v1"
)

// kubelet serves logs and exec to a real API server.
type kubelet struct {
	// forbids makes it answer as one does to an API server without rights.
	forbids atomic.Bool
}

// addNodeWithKubelet adds a Ready node whose kubelet is on loopback.
func addNodeWithKubelet(t *testing.T, c *Client, name string) *kubelet {
	k, routes := &kubelet{}, http.NewServeMux()
	routes.HandleFunc("/containerLogs/{namespace}/{pod}/server", func(w http.ResponseWriter, r *http.Request) { fmt.Fprintln(w, r.PathValue("pod")) })
	routes.Handle("/exec/{namespace}/{pod}/server", websocket.Server{Handler: func(conn *websocket.Conn) {
		echoed := strings.TrimPrefix(conn.Request().URL.Query()["command"][2], "echo ")
		for _, message := range []string{"\x01", "\x01" + strings.Repeat(" ", 70000), "\x01" + strings.Repeat(" ", 200) + echoed + "\n", "\x03" + `{"status": "Success"}`} {
			_ = websocket.Message.Send(conn, []byte(message)) // The client says what it lacks.
		}
	}})
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if k.forbids.Load() {
			http.Error(w, "Forbidden (user=kube-apiserver-kubelet-client, verb=get, resource=nodes, subresource(s)=[proxy])", http.StatusForbidden)
			return
		}
		routes.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	addNode(t, c, name, corev1.ConditionTrue)
	must(c.CoreV1().Nodes().PatchStatus(t.Context(), name, fmt.Appendf(nil, `{"status": {
		"addresses": [{"$patch": "replace"}, {"type": "InternalIP", "address": "127.0.0.1"}],
		"daemonEndpoints": {"kubeletEndpoint": {"Port": %d}}}}`, server.Listener.Addr().(*net.TCPAddr).Port)))(t)
	return k
}
