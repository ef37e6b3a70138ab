package kube

import (
	"context"
	"crypto/rand"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// TokenLife is how long a join token lasts if nobody deletes it.
const TokenLife = 15 * time.Minute

// TokenDescription marks a bootstrap token as made for one node. DeleteTokens finds tokens by it.
func TokenDescription(node string) string { return "strake " + node }

// CreateToken makes a bootstrap token with which kubeadm can join a node.
func (c *Client) CreateToken(ctx context.Context, node string) (string, error) {
	var id, secret string
	err := c.call(ctx, "create a join token for "+node, func(ctx context.Context) error {
		random := strings.ToLower(rand.Text())
		id, secret = random[:6], random[6:22]
		_, err := c.CoreV1().Secrets(metav1.NamespaceSystem).Create(ctx, &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Name: "bootstrap-token-" + id},
			Type:       corev1.SecretTypeBootstrapToken,
			StringData: map[string]string{
				"description":                    TokenDescription(node),
				"token-id":                       id,
				"token-secret":                   secret,
				"expiration":                     time.Now().Add(TokenLife).UTC().Format(time.RFC3339),
				"usage-bootstrap-authentication": "true",
				"usage-bootstrap-signing":        "true",
				"auth-extra-groups":              "system:bootstrappers:kubeadm:default-node-token",
			},
		}, metav1.CreateOptions{})
		return err
	})
	if err != nil {
		return "", err
	}
	return id + "." + secret, nil
}

// DeleteTokens deletes every token made for a node, by this run or an earlier one.
func (c *Client) DeleteTokens(ctx context.Context, node string) error {
	secrets := c.CoreV1().Secrets(metav1.NamespaceSystem)
	return c.call(ctx, "delete the join tokens of "+node, func(ctx context.Context) error {
		tokens, err := secrets.List(ctx, metav1.ListOptions{FieldSelector: "type=" + string(corev1.SecretTypeBootstrapToken)})
		if err != nil {
			return err
		}
		for _, token := range tokens.Items {
			if string(token.Data["description"]) != TokenDescription(node) {
				continue
			}
			if err := secrets.Delete(ctx, token.Name, metav1.DeleteOptions{}); ignoreNotFound(err) != nil {
				return err
			}
		}
		return nil
	})
}
