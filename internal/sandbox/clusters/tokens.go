package clusters

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"time"

	authentication "k8s.io/api/authentication/v1"
)

// serveTokens answers the API server's questions about bearer tokens, and returns the kubeconfig that leads it here.
func (s *apiServer) serveTokens(ctx context.Context, authenticate authenticator) ([]byte, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	webhook := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review authentication.TokenReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		user, known := authenticate(review.Spec.Token)
		review.Status = authentication.TokenReviewStatus{
			Authenticated: known, User: authentication.UserInfo{Username: user.Name, Groups: user.Groups},
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(review) // The API server has gone.
	})}
	s.webhook = webhook
	go func() { _ = webhook.Serve(listener) }() // It ends with remove.
	return fmt.Appendf(nil, `apiVersion: v1
kind: Config
clusters: [{name: sandbox, cluster: {server: "http://%s"}}]
contexts: [{name: sandbox, context: {cluster: sandbox}}]
current-context: sandbox
`, listener.Addr()), nil
}
