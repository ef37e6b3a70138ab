package observe

import (
	"context"
	"errors"

	"github.com/strake-k8s/strake/internal/cluster/connect"
	"github.com/strake-k8s/strake/internal/cluster/model"
)

// DiagnosticAPI reads only the control planes, and returns the client whether or not the API is ready: one that is not
// may still answer.
func (s *Session) DiagnosticAPI(ctx context.Context) (connect.API, error) {
	planes := model.Filter(s.Machines(), func(m *model.Machine) bool { return m.Config.ControlPlane() })
	silent := connect.Each(ctx, planes, func(ctx context.Context, m *model.Machine) error {
		ctx, cancel := context.WithTimeout(ctx, connect.AnswerTimeout)
		defer cancel()
		return s.observeHost(ctx, m, strict)
	})
	client, err := s.kube()
	if err != nil {
		return nil, errors.Join(err, silent)
	}
	return client, nil
}
