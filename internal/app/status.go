package app

import (
	"context"
	"encoding/json"
	"regexp"

	"github.com/strake-k8s/strake/internal/cluster"
)

// Status checks the cluster's health.
func (a *App) Status(ctx context.Context) (status *cluster.Status, err error) {
	err = a.Open(ctx, func(c *cluster.Cluster) (err error) {
		if status, err = c.Status(ctx); err != nil {
			return err
		}
		c.AddSupport(status, a.Now)
		status.Outputs = a.redactJSON(status.Outputs)
		return nil
	})
	return status, err
}

var jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

// redactJSON decodes each string before redacting it, since JSON escapes would hide a secret from the redactor.
func (a *App) redactJSON(data []byte) []byte {
	return jsonString.ReplaceAllFunc(data, func(literal []byte) []byte {
		var text string
		if json.Unmarshal(literal, &text) == nil {
			literal, _ = json.Marshal(a.Redactor.Redact(text))
		}
		return literal
	})
}
