package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	"k8s.io/apiserver/pkg/apis/audit"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
	"k8s.io/apiserver/pkg/apis/audit/validation"
	strictjson "sigs.k8s.io/json"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config/document"
)

// audit checks the policy's file, and leaves the field with the policy itself. An API server would not start on a bad one.
func (l *loader) audit(at location, settings *v1.Audit) {
	policy := at.at("policy")
	if settings.Enabled = cmp.Or(settings.Enabled, new(true)); !*settings.Enabled {
		policy.forbid("policy means nothing with enabled: false")
		return
	}
	content := l.read(policy)
	if content == nil {
		return
	}
	var err error
	if settings.Policy, err = auditPolicy(*content); err != nil {
		policy.fail("%s is not a valid audit policy: %v", quoted(policy.text()), err)
	}
}

// auditPolicy returns a policy as JSON, so that a new comment or other line ends restart nothing.
func auditPolicy(content string) (string, error) {
	doc := document.Parse([]byte(content))
	found := newReport(doc.Mistakes)
	var data []byte
	if doc.Root != nil {
		data, _ = json.Marshal(freeForm(found.root(doc.Root))) // It has only JSON's types.
	}
	if len(found.mistakes) > 0 {
		return "", fmt.Errorf("line %d: %s", found.mistakes[0].Line, found.mistakes[0].Message)
	}
	var policy auditv1.Policy
	unknown, err := strictjson.UnmarshalStrict(data, &policy)
	if policy.APIVersion != auditv1.SchemeGroupVersion.String() || policy.Kind != "Policy" {
		return "", errors.New("it needs apiVersion: audit.k8s.io/v1 and kind: Policy")
	}
	if err := cmp.Or(append(unknown, err)...); err != nil {
		return "", err
	}
	if len(policy.Rules) == 0 {
		return "", errors.New("it has no rules")
	}
	var converted audit.Policy
	if err := auditv1.Convert_v1_Policy_To_audit_Policy(&policy, &converted, nil); err != nil {
		return "", err
	}
	if problems := validation.ValidatePolicy(&converted); len(problems) > 0 {
		return "", problems[0]
	}
	return string(data), nil
}
